/* Bailian's rows. Each is a whole prompt, and names the row that it follows. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "workload/block_ids.h"
#include "workload/dialogue.h"
#include "workload/trace.h"

struct row {
    int64_t line, at_ns;
    uint64_t parent_key;
    bool has_parent;
    struct row *parent, *root;
    struct row *caller; /* the child that led here, while its root is sought */
    uint32_t depth, step_index;
    struct step step;
};

struct bailian {
    struct record record;
    struct block_ids ids;
    struct dialogue dialogue;
    struct row *rows;
    size_t row_count;
    struct id_map by_id; /* 1 + each row's index */
};

static void scan_row(struct script_reader *reader, struct json_scan *scan) {
    record_scan(&((struct bailian *)reader->state)->record, scan);
}

static bool take_request(struct script_reader *reader, struct step *step, struct error *err) {
    struct bailian *bailian = reader->state;
    struct record *record = &bailian->record;
    int32_t block_tokens = reader->settings->block_tokens;
    struct block_message blocks = {.block_tokens =
                                       block_tokens ? block_tokens : BAILIAN_BLOCK_TOKENS};
    struct span length = record_take(record, "output_length");
    if (record_has_prompt(record) || record_find(record, COLUMN_SYSTEM))
        return fail(err, "a Bailian row has lengths, and no text; keep one format to a file");
    if (!script_take_length("input_length", script_number_of(record_take(record, "input_length")),
                            &blocks.tokens, err) ||
        (length.len && !script_take_length("output_length", script_number_of(length),
                                           &step->output_tokens, err)) ||
        !block_ids_read(&bailian->ids, record_take(record, "hash_ids"), err) ||
        !dialogue_open_record(&bailian->dialogue, reader, record, step, err))
        return false;
    blocks.ids = bailian->ids.items;
    blocks.id_count = bailian->ids.count;
    if (!block_message_check(&blocks, true, err))
        return false;
    step->passage = block_message_add(&blocks, &reader->builder, 0);
    return true;
}

static bool keep_row(struct script_reader *reader, struct error *err) {
    struct bailian *bailian = reader->state;
    struct record *record = &bailian->record;
    struct span id = record_take(record, "chat_id"), parent = record_take(record, "parent_chat_id");
    struct row row = {.line = reader->line,
                      .parent_key = script_key_of(parent),
                      .has_parent = json_unquoted(parent).len &&
                                    script_key_of(parent) != script_key_of(span_of("-1"))};
    uint32_t twin = id_map_get(&bailian->by_id, script_key_of(id));
    if (!id.len)
        return fail(err, "the row has no chat_id; keep one format to a file");
    if (twin)
        return fail(err, "its chat_id is a duplicate of line %lld's; give each row its own",
                    (long long)bailian->rows[twin - 1].line);
    /* Labels, which change no request. */
    record_take(record, "turn");
    record_take(record, "type");
    if (!script_take_time("timestamp", script_number_of(record_take(record, "timestamp")), NS_PER_S,
                          &row.at_ns, err) ||
        !take_request(reader, &row.step, err))
        return false;
    APPEND(bailian->rows, bailian->row_count) = row;
    id_map_set(&bailian->by_id, script_key_of(id), (uint32_t)bailian->row_count);
    return true;
}

static bool find_root(struct script_reader *reader, struct row *start, struct error *err) {
    const struct bailian *bailian = reader->state;
    struct row *row = start;
    for (; !row->root && row->has_parent; row = row->parent) {
        uint32_t parent = id_map_get(&bailian->by_id, row->parent_key);
        reader->line = row->line;
        if (row->parent)
            return fail(err, "its parent_chat_id leads back to it, in a cycle; give a session's "
                             "first row the parent -1");
        if (!parent)
            return fail(err, "its parent is missing: no row's chat_id is its parent_chat_id; add "
                             "that row, or give this one the parent -1");
        row->parent = &bailian->rows[parent - 1];
        row->parent->caller = row;
    }
    row->root = row->root ? row->root : row;
    for (; row != start; row = row->caller) {
        row->caller->root = row->root;
        row->caller->depth = row->depth + 1;
        if (row->caller->at_ns < row->at_ns)
            script_ignore(reader, span_of("timestamps before their parent's"));
        row->caller->at_ns = max_i64(row->caller->at_ns, row->at_ns);
    }
    return true;
}

static int by_session_and_time(const void *left, const void *right) {
    const struct row *a = *(struct row *const *)left, *b = *(struct row *const *)right;
    if (a->root != b->root)
        return a->root < b->root ? -1 : 1;
    if (a->at_ns != b->at_ns)
        return a->at_ns < b->at_ns ? -1 : 1;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return a < b ? -1 : 1;
}

static bool add_step(struct script_reader *reader, struct row *row, struct error *err) {
    struct script_builder *builder = &reader->builder;
    int64_t pause_ns = row->parent ? row->at_ns - row->parent->at_ns : 0;
    reader->line = row->line;
    if (!row->parent)
        script_begin(builder);
    row->step_index = builder->script.step_count;
    script_add_wait(builder, row->parent ? row->parent->step_index : NO_STEP, pause_ns)
        ->includes_reply = row->parent;
    return script_check_pause(pause_ns, err) && script_add_step(builder, row->step, err);
}

static bool add_sessions(struct script_reader *reader, struct error *err) {
    const struct bailian *bailian = reader->state;
    size_t count = bailian->row_count;
    struct row **order = alloc_zeroed(count, sizeof(struct row *));
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = find_root(reader, order[i] = &bailian->rows[i], err);
    if (ok)
        qsort(order, count, sizeof(struct row *), by_session_and_time);
    for (size_t i = 0; ok && i < count; i++) {
        ok = add_step(reader, order[i], err);
        if (i + 1 == count || !order[i + 1]->parent)
            script_end(&reader->builder);
    }
    free(order);
    return ok;
}

static void bailian_fini(void *state) {
    struct bailian *bailian = state;
    record_fini(&bailian->record);
    block_ids_fini(&bailian->ids);
    free(bailian->dialogue.items);
    free(bailian->rows);
    id_map_fini(&bailian->by_id);
}

const struct script_format bailian_format = {.kind = "bailian",
                                             .state_bytes = sizeof(struct bailian),
                                             .scan = scan_row,
                                             .keep = keep_row,
                                             .finish = add_sessions,
                                             .fini = bailian_fini};
