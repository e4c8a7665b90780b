/* Mooncake's rows, with AIPerf's additions. Those with one session_id are a session, wherever in
 * the file they stand. */
#include <stdlib.h>

#include "base/memory.h"
#include "workload/block_ids.h"
#include "workload/dialogue.h"
#include "workload/trace.h"

struct row {
    int64_t line;
    uint32_t next; /* of its session, or 0 */
    bool opens_session;
    bool is_whole;  /* its messages are the prompt, and no addition to one */
    int32_t tokens; /* of its blocks; 0 if it has text */
    size_t first_id, id_count, first_said, end_said;
    struct turn_time time;
    struct step step;
};

struct mooncake {
    struct record record;
    struct block_ids ids;
    struct dialogue dialogue; /* of all the rows */
    struct row *rows;
    uint64_t *all_ids;
    size_t row_count, id_count;
    struct id_map last_rows; /* 1 + the index of each session's */
};

static struct block_message blocks_of(const struct script_reader *reader, const struct row *row) {
    const struct mooncake *mooncake = reader->state;
    int32_t block_tokens = reader->settings->block_tokens;
    return (struct block_message){
        row->id_count ? mooncake->all_ids + row->first_id : NULL, row->id_count,
        .tokens = row->tokens, .block_tokens = block_tokens ? block_tokens : MOONCAKE_BLOCK_TOKENS};
}

static bool take_blocks(struct script_reader *reader, struct row *row, struct error *err) {
    struct mooncake *mooncake = reader->state;
    if (!script_take_length("input_length",
                            script_number_of(record_take(&mooncake->record, "input_length")),
                            &row->tokens, err))
        return fail_within(err, "the row has no text_input, messages or payload");
    if (!block_ids_read(&mooncake->ids, record_take(&mooncake->record, "hash_ids"), err))
        return false;
    row->first_id = mooncake->id_count;
    row->id_count = mooncake->ids.count;
    for (size_t i = 0; i < row->id_count; i++)
        APPEND(mooncake->all_ids, mooncake->id_count) = mooncake->ids.items[i];
    struct block_message blocks = blocks_of(reader, row);
    return block_message_check(&blocks, true, err);
}

static bool take_prompt(struct script_reader *reader, struct row *row, struct error *err) {
    struct mooncake *mooncake = reader->state;
    struct record *record = &mooncake->record;
    struct dialogue *dialogue = &mooncake->dialogue;
    struct span payload = record_take(record, "payload");
    struct json_scan scan = json_scan_of(payload);
    if (payload.len)
        record_scan_more(record, &scan);
    bool has_text = record_has_prompt(record);
    row->is_whole = payload.len || record->has_messages;
    row->first_said = dialogue->count;
    dialogue->invented_ids = 0;
    if ((!has_text && !take_blocks(reader, row, err)) ||
        !dialogue_add_record(dialogue, reader, record, &row->step, err))
        return false;
    row->end_said = dialogue->count;
    return !has_text || row->end_said > row->first_said ||
           fail(err, "the row's prompt is empty; mend or remove it");
}

static void scan_row(struct script_reader *reader, struct json_scan *scan) {
    record_scan(&((struct mooncake *)reader->state)->record, scan);
}

static bool keep_row(struct script_reader *reader, struct error *err) {
    struct mooncake *mooncake = reader->state;
    struct span id = record_take(&mooncake->record, "session_id"),
                length = record_take(&mooncake->record, "output_length");
    struct row row = {.line = reader->line};
    if (!turn_time_take(&row.time, &mooncake->record, err) || !take_prompt(reader, &row, err) ||
        (length.len && !script_take_length("output_length", script_number_of(length),
                                           &row.step.output_tokens, err)))
        return false;
    uint32_t last = id.len ? id_map_get(&mooncake->last_rows, script_key_of(id)) : 0;
    row.opens_session = !last;
    if (last)
        mooncake->rows[last - 1].next = (uint32_t)mooncake->row_count;
    if (!id.len && row.time.at_ns >= 0)
        script_ignore(reader, span_of("timestamp"));
    APPEND(mooncake->rows, mooncake->row_count) = row;
    if (id.len)
        id_map_set(&mooncake->last_rows, script_key_of(id), (uint32_t)mooncake->row_count);
    return script_check_text_room(reader, err);
}

/* A session whose ids repeat from row to row gives whole prompts. */
static bool repeats_history(const struct script_reader *reader, const struct row *row) {
    const struct mooncake *mooncake = reader->state;
    for (; row->next; row = &mooncake->rows[row->next]) {
        struct block_message before = blocks_of(reader, row),
                             after = blocks_of(reader, &mooncake->rows[row->next]);
        /* A short last block gets another id as it fills. */
        size_t whole = (size_t)(before.tokens / before.block_tokens);
        whole = whole ? whole : 1;
        if (whole <= before.id_count && whole <= after.id_count && before.tokens <= after.tokens &&
            !memcmp(before.ids, after.ids, whole * sizeof *before.ids))
            return true;
    }
    return false;
}

static bool add_session(struct script_reader *reader, const struct row *row, struct error *err) {
    const struct mooncake *mooncake = reader->state;
    struct script_builder *builder = &reader->builder;
    bool has_whole_blocks = repeats_history(reader, row);
    uint32_t path = 0;
    for (const struct row *before = NULL; !before || before->next;
         before = row, row = &mooncake->rows[row->next]) {
        bool is_addition = before && !row->is_whole && !(row->tokens && has_whole_blocks);
        path = is_addition ? script_add_reply(builder, path, builder->script.step_count - 1, 0) : 0;
        for (size_t i = row->first_said; i < row->end_said; i++)
            path = said_add(mooncake->dialogue.items[i], builder, path);
        struct block_message blocks = blocks_of(reader, row);
        struct step step = row->step;
        path = step.passage = block_message_add(&blocks, builder, path);
        int64_t pause_ns;
        reader->line = row->line;
        if (!turn_time_pause(&row->time, before ? &before->time : NULL, &pause_ns, err))
            return false;
        script_add_pause(builder, pause_ns);
        if (!script_add_step(builder, step, err))
            return false;
    }
    return true;
}

static bool add_sessions(struct script_reader *reader, struct error *err) {
    const struct mooncake *mooncake = reader->state;
    for (size_t i = 0; i < mooncake->row_count; i++) {
        if (!mooncake->rows[i].opens_session)
            continue;
        script_begin(&reader->builder);
        if (!add_session(reader, &mooncake->rows[i], err))
            return false;
        script_end(&reader->builder);
    }
    return true;
}

static void mooncake_fini(void *state) {
    struct mooncake *mooncake = state;
    record_fini(&mooncake->record);
    block_ids_fini(&mooncake->ids);
    free(mooncake->dialogue.items);
    free(mooncake->rows);
    free(mooncake->all_ids);
    id_map_fini(&mooncake->last_rows);
}

const struct script_format mooncake_format = {.kind = "mooncake",
                                              .state_bytes = sizeof(struct mooncake),
                                              .scan = scan_row,
                                              .keep = keep_row,
                                              .finish = add_sessions,
                                              .fini = mooncake_fini};
