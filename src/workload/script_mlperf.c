/* MLPerf's agentic rows: one message each, with a conversation's rows together and in order. Its
 * rules send the recorded history, and never a live reply. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "workload/dialogue.h"

struct mlperf {
    struct record record;
    struct dialogue dialogue;
    struct id_map seen; /* the conversations */
    struct buf message;
    /* Of the conversation at hand. */
    uint64_t key;
    double turn;
    struct step step;
    int64_t pause_ns;
};

static bool ask(struct script_reader *reader, size_t count, struct error *err) {
    struct mlperf *mlperf = reader->state;
    if (!dialogue_awaits_reply(&mlperf->dialogue, count))
        return true;
    bool ok = dialogue_ask(&mlperf->dialogue, reader, count, mlperf->step, mlperf->pause_ns, err);
    mlperf->pause_ns = 0;
    return ok;
}

static bool end_conversation(struct script_reader *reader, struct error *err) {
    struct mlperf *mlperf = reader->state;
    if (!mlperf->seen.count || reader->builder.scripts->is_cut)
        return true;
    bool ok = ask(reader, mlperf->dialogue.count, err);
    script_end(&reader->builder);
    reader->builder.scripts->is_cut = script_text_is_full(reader);
    return ok;
}

static bool begin_conversation(struct script_reader *reader, uint64_t key, struct error *err) {
    struct mlperf *mlperf = reader->state;
    if (id_map_get(&mlperf->seen, key))
        return fail(err, "other rows stand between this one and the rest of its conversation; sort "
                         "the file by conversation_id and turn");
    if (!end_conversation(reader, err))
        return false;
    id_map_set(&mlperf->seen, key, 1);
    mlperf->key = key;
    mlperf->turn = -1;
    mlperf->step = (struct step){0};
    mlperf->pause_ns = 0;
    dialogue_reset(&mlperf->dialogue);
    script_begin(&reader->builder);
    return true;
}

static struct span take_message(struct mlperf *mlperf) {
    static const char *const keys[] = {
        "role",         "content", "tool_calls",       "tool_results",
        "tool_call_id", "name",    "reasoning_content"};
    mlperf->message.len = 0;
    buf_add_text(&mlperf->message, "{");
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        struct span value = record_take(&mlperf->record, keys[i]);
        if (value.len)
            buf_printf(&mlperf->message, "%s\"%s\":%.*s", mlperf->message.len > 1 ? "," : "",
                       keys[i], (int)value.len, value.at);
    }
    buf_add_text(&mlperf->message, "}");
    return buf_span(&mlperf->message);
}

static bool add_message(struct script_reader *reader, struct error *err) {
    struct mlperf *mlperf = reader->state;
    struct dialogue *dialogue = &mlperf->dialogue;
    struct span message = take_message(mlperf);
    struct step step = {0};
    size_t count = dialogue->count;
    if (!dialogue_open_record(dialogue, reader, &mlperf->record, &step, err))
        return false;
    /* A table repeats the system prompt in every row. */
    if (count && dialogue->count > count &&
        dialogue->items[count].message != dialogue->items->message)
        script_ignore(reader, span_of("system of later rows"));
    dialogue->count = count ? count : dialogue->count;
    count = dialogue->count;
    if (!dialogue_add_json(dialogue, reader, message, SPEAKER_OTHER, err))
        return false;
    if (count < dialogue->count && dialogue->items[count].speaker == SPEAKER_MODEL)
        return ask(reader, count, err);
    /* Each of the user's rows is a request, even where no reply was recorded. */
    if (count && count < dialogue->count && dialogue->items[count].speaker == SPEAKER_USER &&
        dialogue->items[count - 1].speaker == SPEAKER_USER && !ask(reader, count, err))
        return false;
    /* Only a conversation's first row has its tools. */
    if (step.fields.len && (step.tools_bytes || !mlperf->step.tools_bytes))
        mlperf->step = step;
    else if (step.fields.len)
        script_ignore(reader, span_of("request fields of later rows"));
    mlperf->step.output_tokens = step.output_tokens;
    return true;
}

static void scan_row(struct script_reader *reader, struct json_scan *scan) {
    record_scan(&((struct mlperf *)reader->state)->record, scan);
}

static bool keep_row(struct script_reader *reader, struct error *err) {
    struct mlperf *mlperf = reader->state;
    struct span id = record_take(&mlperf->record, "conversation_id"),
                delay = record_take(&mlperf->record, "delay_seconds");
    double turn = script_number_of(record_take(&mlperf->record, "turn"));
    int64_t delay_ns = 0;
    if (!id.len)
        return fail(err, "the row has no conversation_id; keep one format to a file");
    if ((!mlperf->seen.count || script_key_of(id) != mlperf->key) &&
        !begin_conversation(reader, script_key_of(id), err))
        return false;
    if (turn <= mlperf->turn)
        return fail(err, "\"turn\" must be a number that rises; sort the conversation's rows");
    mlperf->turn = turn;
    if (delay.len &&
        !script_take_time("delay_seconds", script_number_of(delay), NS_PER_S, &delay_ns, err))
        return false;
    bool ok = script_check_pause(delay_ns, err) && add_message(reader, err);
    mlperf->pause_ns = max_i64(mlperf->pause_ns, delay_ns);
    return ok;
}

static void mlperf_fini(void *state) {
    struct mlperf *mlperf = state;
    record_fini(&mlperf->record);
    free(mlperf->dialogue.items);
    id_map_fini(&mlperf->seen);
    buf_fini(&mlperf->message);
}

const struct script_format mlperf_format = {.kind = "mlperf",
                                            .state_bytes = sizeof(struct mlperf),
                                            .scan = scan_row,
                                            .keep = keep_row,
                                            .finish = end_conversation,
                                            .fini = mlperf_fini};
