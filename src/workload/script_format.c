/* Recognises a format of sessions. */
#include "base/memory.h"
#include "workload/record.h"
#include "workload/script_reader.h"

/* The keys that only one format has. */
static const struct {
    const struct script_format *format;
    char opener; /* of the value, or 0 for any */
    const char *keys;
} marks[] = {
    {&weka_format, '[', "requests"},
    {&otel_format, '[', "spans resourceSpans resource_spans scopeSpans batches"},
    {&otel_format, 0, "startTimeUnixNano start_time_unix_nano"},
    {&bailian_format, 0, "parent_chat_id"},
};

static bool has(struct span record, const char *keys) {
    return json_member_among(record, keys).len;
}

/* Whether it is one request. A chat log ends with the model's reply, or has turns. */
static bool is_mooncake_row(struct span json) {
    struct record record = {0};
    struct json_scan scan = json_scan_of(json);
    record_scan(&record, &scan);
    bool is_log = record.is_sharegpt || record_find(&record, COLUMN_TURNS) ||
                  (record.message_count &&
                   record.messages[record.message_count - 1].speaker == SPEAKER_MODEL);
    bool is_row = has(json, "input_length text_input payload") ||
                  (has(json, "session_id") && record_has_prompt(&record));
    record_fini(&record);
    return is_row && !is_log;
}

static bool holds_spans(struct span record) {
    struct json_scan traces = json_scan_of(json_member_among(record, "data"));
    return (has(record, "attributes") && has(record, "span_id spanId trace_id traceId context")) ||
           (json_scan_enter(&traces, '[') && json_scan_element(&traces) &&
            has(json_scan_raw(&traces), "spans"));
}

const struct script_format *script_format_of(struct json_scan *scan) {
    json_scan_peek(scan);
    struct span record = {.at = scan->at}, key;
    for (bool entered = json_scan_enter(scan, '{'); entered && json_scan_member(scan, &key);) {
        for (size_t i = 0; i < COUNT_OF(marks); i++)
            if (span_is_among(key, marks[i].keys) &&
                (!marks[i].opener || json_scan_peek(scan) == marks[i].opener))
                return marks[i].format;
        json_scan_skip(scan);
    }
    record.len = scan->broken ? 0 : (size_t)(scan->at - record.at);
    if (holds_spans(record))
        return &otel_format;
    if (has(record, "conversation_id") && has(record, "role"))
        return &mlperf_format;
    if (has(record, "chat_id") && has(record, "input_length"))
        return &bailian_format;
    return is_mooncake_row(record) ? &mooncake_format : &chat_format;
}
