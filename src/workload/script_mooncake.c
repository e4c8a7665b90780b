/* Mooncake's rows, with AIPerf's additions. Those with one session_id are a session, wherever in
 * the file they stand. */
#include "base/memory.h"
#include "workload/turn_graph.h"

struct mooncake {
    struct record record;
    struct block_ids ids;
    struct turn_graph graph;
};

static bool take_blocks(struct script_reader *reader, struct turn *turn, struct error *err) {
    struct mooncake *mooncake = reader->state;
    struct turn_graph *graph = &mooncake->graph;
    struct span length = record_take(&mooncake->record, "input_length");
    if (!length.len || record_take(&mooncake->record, "parent_chat_id").len)
        return fail(err,
                    "the file began with Mooncake's rows, which have an input_length, "
                    "text_input, messages or payload, and no parent; keep one format to a file");
    if (!script_take_length("input_length", script_number_of(length), &turn->tokens, err) ||
        !block_ids_read(&mooncake->ids, record_take(&mooncake->record, "hash_ids"), err))
        return false;
    turn->first_id = graph->id_count;
    turn->id_count = mooncake->ids.count;
    for (size_t i = 0; i < turn->id_count; i++)
        APPEND(graph->ids, graph->id_count) = mooncake->ids.items[i];
    struct block_message blocks = turn_graph_blocks(graph, reader, turn);
    return block_message_check(&blocks, true, err);
}

static void scan_row(struct script_reader *reader, struct json_scan *scan) {
    record_scan(&((struct mooncake *)reader->state)->record, scan);
}

static bool keep_row(struct script_reader *reader, struct error *err) {
    struct mooncake *mooncake = reader->state;
    struct record *record = &mooncake->record;
    struct span id = record_take(record, "session_id"), payload = record_take(record, "payload"),
                length = record_take(record, "output_length");
    struct json_scan scan = json_scan_of(payload);
    if (payload.len)
        record_scan_more(record, &scan);
    struct turn turn = {.is_whole = payload.len || record->has_messages};
    /* Rows that repeat a history must give its calls the same ids. */
    dialogue_forget_calls(&mooncake->graph.dialogue);
    if ((!record_has_prompt(record) && !take_blocks(reader, &turn, err)) ||
        !turn_graph_take(&mooncake->graph, reader, record, &turn, err) ||
        (length.len && !script_take_length("output_length", script_number_of(length),
                                           &turn.step.output_tokens, err)))
        return false;
    if (turn.first_said == turn.end_said && !turn.tokens)
        return fail(err, "the row's prompt is empty; mend or remove it");
    if (turn.is_whole && !turn.awaits_reply)
        return fail(
            err,
            "the file began with rows that are one request each, but this one ends with a reply, "
            "as a chat log does; keep one format to a file, or remove session_id from a log's "
            "rows");
    if (!json_unquoted(id).len && turn.timestamp_ns >= 0)
        script_ignore(reader, span_of("timestamp (see --trace)"));
    turn_graph_add(&mooncake->graph, turn_graph_conversation(&mooncake->graph, id), turn);
    return script_check_text_room(reader, err);
}

/* AIPerf adds a row's blocks to the history, but other tools write whole prompts. Then most rows
 * begin with the blocks of the row before, which additions would hardly do. */
static bool repeats_history(const struct script_reader *reader, const struct turn_graph *graph) {
    size_t pairs = 0, repeats = 0;
    for (const struct turn *turn = graph->turns; turn < graph->turns + graph->turn_count; turn++) {
        struct block_message before = turn_graph_blocks(graph, reader, turn),
                             after = turn_graph_blocks(graph, reader, &graph->turns[turn->next]);
        if (!turn->next || !before.id_count || !after.id_count)
            continue;
        pairs++;
        repeats += before.ids[0] == after.ids[0];
    }
    return 2 * repeats > pairs;
}

static bool add_sessions(struct script_reader *reader, struct error *err) {
    struct turn_graph *graph = &((struct mooncake *)reader->state)->graph;
    graph->has_whole_blocks = repeats_history(reader, graph);
    if (graph->has_whole_blocks)
        reader->builder.scripts->kind = "mooncake-whole";
    return turn_graph_build(graph, reader, err);
}

static void mooncake_fini(void *state) {
    struct mooncake *mooncake = state;
    record_fini(&mooncake->record);
    block_ids_fini(&mooncake->ids);
    turn_graph_fini(&mooncake->graph);
}

const struct script_format mooncake_format = {.kind = "mooncake",
                                              .state_bytes = sizeof(struct mooncake),
                                              .scan = scan_row,
                                              .keep = keep_row,
                                              .finish = add_sessions,
                                              .fini = mooncake_fini};
