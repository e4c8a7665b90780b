#include "workload/script_builder.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/json_scan.h"
#include "base/memory.h"
#include "base/random.h"
#include "engines/request_fields.h"
#include "workload/dataset.h"

enum { NOT_ALL_BLOCKS = -1 };
#define IN_LATEST_PROMPT UINT32_MAX
enum id_space { LOCAL_IDS = 1, FRESH_IDS };

struct passage_note {
    int32_t tokens; /* of the path that it ends, or NOT_ALL_BLOCKS */
    /* 1 + the index, among all steps, of the latest whose prompt has it; or IN_LATEST_PROMPT */
    uint32_t last_step;
};

void script_builder_init(struct script_builder *builder, struct scripts *scripts) {
    *scripts = (struct scripts){.passages = alloc_zeroed(1, sizeof *scripts->passages),
                                .passage_count = 1};
    *builder = (struct script_builder){scripts, .notes = alloc_zeroed(1, sizeof *builder->notes)};
}

void script_builder_fini(struct script_builder *builder) {
    free(builder->notes);
    id_map_fini(&builder->children);
    id_map_fini(&builder->messages);
    id_map_fini(&builder->texts);
    buf_fini(&builder->compact);
}

void script_begin(struct script_builder *builder) {
    builder->script = (struct script){.first_step = (uint32_t)builder->scripts->step_count,
                                      .number = builder->script.number + 1};
}

void script_end(struct script_builder *builder) {
    struct scripts *scripts = builder->scripts;
    if (builder->script.step_count)
        APPEND(scripts->items, scripts->count) = builder->script;
    else
        scripts->empty_sessions++;
}

uint64_t script_local_base(const struct script_builder *builder) {
    return random_mix(LOCAL_IDS, builder->script.number);
}

uint64_t script_fresh_id(struct script_builder *builder) {
    return random_mix(FRESH_IDS, builder->filler_count++);
}

/* What tells a passage from its siblings. Runs that begin with the same block have the same. */
static uint64_t key_of(const struct script_builder *builder, const struct passage *passage) {
    int shape = passage->kind << 16 | passage->speaker << 8 | passage->opens_message << 1 |
                passage->is_standing;
    uint64_t key = random_mix(passage->parent, (uint64_t)shape);
    if (passage->kind != PASSAGE_BLOCKS)
        return random_mix(random_mix(key, builder->script.number),
                          (uint64_t)passage->said.step << 32 | passage->said.message);
    int64_t first_tokens = min_i64(passage->blocks.tokens, passage->blocks.block_tokens);
    return random_mix(random_mix(key, passage->blocks.first_id),
                      (uint64_t)(first_tokens << 32 | passage->blocks.block_tokens));
}

static uint32_t store_passage(struct script_builder *builder, struct passage passage) {
    struct scripts *scripts = builder->scripts;
    size_t index = scripts->passage_count, note_count = index;
    int32_t before = builder->notes[passage.parent].tokens;
    bool is_blocks = before != NOT_ALL_BLOCKS && passage.kind == PASSAGE_BLOCKS;
    int32_t tokens = is_blocks
                         ? (int32_t)min_i64((int64_t)before + passage.blocks.tokens, INT32_MAX)
                         : NOT_ALL_BLOCKS;
    uint64_t key = key_of(builder, &passage);
    APPEND(builder->notes, note_count) = (struct passage_note){.tokens = tokens};
    APPEND(scripts->passages, scripts->passage_count) = passage;
    id_map_set(&builder->children, key, (uint32_t)index);
    scripts->digest =
        random_mix(scripts->digest + key,
                   passage.kind == PASSAGE_BLOCKS ? (uint64_t)passage.blocks.tokens : 0);
    return (uint32_t)index;
}

static void drop_front(struct passage *passage, uint32_t front, int32_t tokens) {
    passage->parent = front;
    passage->opens_message = false;
    passage->blocks.first_id += (uint64_t)(tokens / passage->blocks.block_tokens);
    passage->blocks.tokens -= tokens;
}

/* Returns the passage's first `tokens`. It keeps the rest itself, so its children stay right. */
static uint32_t split(struct script_builder *builder, uint32_t index, int32_t tokens) {
    struct passage head = builder->scripts->passages[index];
    if (tokens == head.blocks.tokens)
        return index;
    head.blocks.tokens = tokens;
    uint32_t front = store_passage(builder, head);
    struct passage *tail = &builder->scripts->passages[index];
    drop_front(tail, front, tokens);
    id_map_set(&builder->children, key_of(builder, tail), index);
    builder->notes[front].last_step = builder->notes[index].last_step;
    return front;
}

uint32_t script_add_blocks(struct script_builder *builder, uint32_t path, struct block_run run) {
    struct passage rest = {.parent = path,
                           .kind = PASSAGE_BLOCKS,
                           .speaker = (uint8_t)run.speaker,
                           .opens_message = run.opens_message,
                           .is_standing = run.is_standing,
                           .blocks = {run.first_id, run.tokens, run.block_tokens}};
    while (rest.blocks.tokens > 0) {
        uint32_t known = id_map_get(&builder->children, key_of(builder, &rest));
        if (!known)
            return store_passage(builder, rest);
        int32_t known_tokens = builder->scripts->passages[known].blocks.tokens;
        if (known_tokens == rest.blocks.tokens)
            return known;
        int32_t shared = (int32_t)min_i64(known_tokens, rest.blocks.tokens);
        shared -= shared % run.block_tokens;
        drop_front(&rest, split(builder, known, shared), shared);
    }
    return rest.parent;
}

static uint32_t add_said(struct script_builder *builder, struct passage passage) {
    passage.opens_message = true;
    builder->scripts->needs_roles |= passage.speaker == SPEAKER_TOOL;
    uint32_t known = id_map_get(&builder->children, key_of(builder, &passage));
    if (passage.said.message) {
        const struct stored_message *message =
            &builder->scripts->messages[passage.said.message - 1];
        builder->scripts->needs_roles |= message->call_count || message->parts.len;
    }
    return known ? known : store_passage(builder, passage);
}

uint32_t script_add_message(struct script_builder *builder, uint32_t path, enum speaker speaker,
                            uint32_t message) {
    return add_said(builder, (struct passage){path, PASSAGE_MESSAGE, (uint8_t)speaker,
                                              .said = {.message = message}});
}

uint32_t script_add_reply(struct script_builder *builder, uint32_t path, uint32_t step,
                          uint32_t message) {
    return add_said(builder,
                    (struct passage){path, PASSAGE_REPLY, SPEAKER_MODEL, .said = {message, step}});
}

int32_t script_path_tokens(const struct script_builder *builder, uint32_t path) {
    return builder->notes[path].tokens;
}

int32_t script_shared_tokens(const struct script_builder *builder, uint32_t path, uint32_t other) {
    while (path != other) {
        uint32_t *longer =
            builder->notes[path].tokens > builder->notes[other].tokens ? &path : &other;
        *longer = builder->scripts->passages[*longer].parent;
    }
    return builder->notes[path].tokens;
}

uint32_t script_cut_path(struct script_builder *builder, uint32_t path, int32_t tokens) {
    while (path && tokens) {
        uint32_t parent = builder->scripts->passages[path].parent;
        if (builder->notes[parent].tokens < tokens)
            return split(builder, path, tokens - builder->notes[parent].tokens);
        path = parent;
    }
    return 0;
}

static bool store_text(struct script_builder *builder, struct span text, struct stored *stored,
                       struct error *err) {
    struct buf *all = &builder->scripts->text;
    if (all->len + text.len > UINT32_MAX)
        return fail(err, "the text is over the limit of 4 GiB; split the file");
    *stored = (struct stored){text.len ? (uint32_t)all->len : 0, (uint32_t)text.len};
    buf_add(all, text);
    builder->scripts->digest = random_hash(builder->scripts->digest, text);
    return !text.len || dataset_check_text(text, true, err);
}

static struct span compacted(struct script_builder *builder, struct span json) {
    builder->compact.len = 0;
    json_add_compact(&builder->compact, json);
    return buf_span(&builder->compact);
}

bool script_keep_json(struct script_builder *builder, struct span json, struct stored *stored,
                      struct error *err) {
    *stored = (struct stored){0};
    if (!json.len)
        return true;
    json = compacted(builder, json);
    uint64_t key = random_hash(0, json);
    uint32_t known = id_map_get(&builder->texts, key);
    if (known)
        *stored = (struct stored){known - 1, (uint32_t)json.len};
    else if (store_text(builder, json, stored, err))
        id_map_set(&builder->texts, key, stored->at + 1);
    else
        return false;
    return true;
}

static uint64_t hash_stored(uint64_t hash, struct stored stored) {
    return random_mix(hash, (uint64_t)stored.at << 32 | stored.len);
}

bool script_keep_message(struct script_builder *builder, const struct recorded_message *recorded,
                         uint32_t *message, struct error *err) {
    struct scripts *scripts = builder->scripts;
    struct stored_message stored = {.first_call = (uint32_t)scripts->call_count,
                                    .call_count = (uint32_t)recorded->call_count};
    if (!script_keep_json(builder, recorded->parts, &stored.parts, err) ||
        !script_keep_json(builder, recorded->members, &stored.members, err))
        return false;
    uint64_t key = random_hash(random_hash(0, recorded->text), recorded->call_id);
    key = hash_stored(hash_stored(key, stored.parts), stored.members);
    for (size_t i = 0; i < recorded->call_count; i++) {
        const struct tool_call *call = &recorded->calls[i];
        key = random_hash(random_hash(random_hash(key, call->id), call->name), call->arguments);
    }
    *message = id_map_get(&builder->messages, key);
    if (*message)
        return true;
    bool ok = store_text(builder, recorded->text, &stored.text, err) &&
              store_text(builder, recorded->call_id, &stored.call_id, err);
    for (size_t i = 0; ok && i < recorded->call_count; i++) {
        struct stored_call *call = &APPEND(scripts->calls, scripts->call_count);
        ok = store_text(builder, recorded->calls[i].id, &call->id, err) &&
             store_text(builder, recorded->calls[i].name, &call->name, err) &&
             store_text(builder, recorded->calls[i].arguments, &call->arguments, err);
    }
    APPEND(scripts->messages, scripts->message_count) = stored;
    *message = (uint32_t)scripts->message_count;
    id_map_set(&builder->messages, key, *message);
    return ok;
}

struct wait *script_add_wait(struct script_builder *builder, uint32_t step, int64_t pause_ns) {
    struct scripts *scripts = builder->scripts;
    size_t place = builder->first_wait;
    while (place < scripts->wait_count && scripts->waits[place].step != step)
        place++;
    if (place == scripts->wait_count)
        APPEND(scripts->waits, scripts->wait_count) = (struct wait){.step = step};
    scripts->waits[place].pause_ns = max_i64(scripts->waits[place].pause_ns, pause_ns);
    return &scripts->waits[place];
}

void script_add_pause(struct script_builder *builder, int64_t pause_ns) {
    uint32_t count = builder->script.step_count;
    script_add_wait(builder, count ? count - 1 : NO_STEP, pause_ns);
}

/* Marks the path as the next step's, and returns the earlier step that shares most of it. Only
 * where it differs from the latest prompt is it walked, or a long conversation would be slow. */
static uint32_t claim_path(struct script_builder *builder, uint32_t path) {
    const struct scripts *scripts = builder->scripts;
    struct passage_note *notes = builder->notes;
    uint32_t latest = (uint32_t)scripts->step_count, first_step = builder->script.first_step;
    uint32_t sharer = 0; /* as `last_step` */
    for (; path && notes[path].last_step != IN_LATEST_PROMPT;
         path = scripts->passages[path].parent) {
        sharer = sharer > first_step ? sharer : notes[path].last_step;
        notes[path].last_step = IN_LATEST_PROMPT;
    }
    if (path && sharer <= first_step)
        sharer = latest;
    for (uint32_t left = latest ? scripts->steps[latest - 1].passage : 0; left != path;
         left = scripts->passages[left].parent)
        notes[left].last_step = latest;
    return sharer > first_step ? sharer - 1 - first_step : NO_STEP;
}

bool script_check_step_count(size_t count, struct error *err) {
    return count <= MOST_STEPS ||
           fail(err, "the session is over the limit of %d requests; split it", MOST_STEPS);
}

bool script_add_step(struct script_builder *builder, struct step step, struct error *err) {
    struct scripts *scripts = builder->scripts;
    uint32_t index = builder->script.step_count;
    if (!script_check_step_count(index + 1, err))
        return false;
    if (scripts->wait_count == builder->first_wait)
        script_add_pause(builder, 0);
    step.first_wait = builder->first_wait;
    builder->first_wait = (uint32_t)scripts->wait_count;
    step.wait_count = builder->first_wait - step.first_wait;
    step.reuses = claim_path(builder, step.passage);
    step.input_tokens = (int32_t)max_i64(builder->notes[step.passage].tokens, 0);
    APPEND(scripts->steps, scripts->step_count) = step;
    builder->script.step_count++;
    scripts->traits |= step.traits;
    scripts->needs_roles |= (step.traits & HAS_TOOLS) != 0;

    uint64_t digest = random_mix(hash_stored(scripts->digest + index, step.fields), step.passage);
    digest = random_mix(digest, (uint64_t)step.output_tokens << 32 | step.reply_bytes);
    for (size_t i = step.first_wait; i < scripts->wait_count; i++)
        digest = random_mix(digest + scripts->waits[i].step,
                            (uint64_t)scripts->waits[i].pause_ns ^
                                (uint64_t)scripts->waits[i].includes_reply << 63);
    scripts->digest = digest;
    return true;
}
