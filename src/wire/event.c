#include "wire/event.h"

#include <jansson.h>

#include "base/json_scan.h"
#include "base/memory.h"
#include "base/text.h"

enum { MAX_MESSAGE_BYTES = 300, MAX_PARSED_BYTES = 1 << 20 };

static void read_count(struct json_scan *scan, int32_t *count) {
    double value;
    if (json_scan_number(scan, &value) && value >= 0 && value <= INT32_MAX)
        *count = (int32_t)value;
}

static void read_count_within(struct json_scan *scan, const char *name, int32_t *count) {
    if (!json_scan_enter(scan, '{'))
        return;
    for (struct span key; json_scan_member(scan, &key);) {
        if (span_is(key, name))
            read_count(scan, count);
        else
            json_scan_skip(scan);
    }
}

static void read_usage(struct json_scan *scan, struct usage *usage) {
    if (!json_scan_enter(scan, '{'))
        return;
    for (struct span key; json_scan_member(scan, &key);) {
        if (span_is(key, "prompt_tokens"))
            read_count(scan, &usage->input_tokens);
        else if (span_is(key, "completion_tokens"))
            read_count(scan, &usage->output_tokens);
        else if (span_is(key, "reasoning_tokens"))
            read_count(scan, &usage->reasoning_tokens);
        else if (span_is(key, "prompt_tokens_details"))
            read_count_within(scan, "cached_tokens", &usage->cached_tokens);
        else if (span_is(key, "completion_tokens_details"))
            read_count_within(scan, "reasoning_tokens", &usage->reasoning_tokens);
        else
            json_scan_skip(scan);
    }
}

/* Whether a value holds any output: a string, or content parts or tool calls that hold one.
 * Their "type" is only a label. */
static bool holds_text(struct json_scan *scan) {
    struct span text;
    bool found = false;
    switch (json_scan_peek(scan)) {
    case '[':
        for (json_scan_enter(scan, '['); json_scan_element(scan);)
            found |= holds_text(scan);
        return found;
    case '{':
        for (json_scan_enter(scan, '{'); json_scan_member(scan, &text);) {
            bool is_label = span_is(text, "type");
            found |= holds_text(scan) && !is_label;
        }
        return found;
    default:
        return json_scan_string(scan, &text) && text.len;
    }
}

static void read_answer(struct json_scan *scan, struct event *event) {
    event->has_answer |= json_scan_peek(scan) == '"'
                             ? json_scan_string(scan, &event->text) && event->text.len
                             : holds_text(scan);
}

static void read_embeddings(struct json_scan *scan, struct event *event) {
    struct span key;
    for (bool entered = json_scan_enter(scan, '['); entered && json_scan_element(scan);)
        for (bool is_object = json_scan_enter(scan, '{');
             is_object && json_scan_member(scan, &key);)
            event->has_embeddings |=
                json_scan_raw(scan).len > strlen("null") && span_is(key, "embedding");
}

static void read_message(struct json_scan *scan, struct event *event) {
    if (!json_scan_enter(scan, '{'))
        return;
    for (struct span key; json_scan_member(scan, &key);) {
        if (span_is(key, "content"))
            read_answer(scan, event);
        else if (span_is(key, "tool_calls") || span_is(key, "function_call") ||
                 span_is(key, "refusal"))
            event->has_answer |= holds_text(scan);
        else if (span_is(key, "reasoning") || span_is(key, "reasoning_content"))
            event->has_reasoning |= holds_text(scan);
        else
            json_scan_skip(scan);
    }
}

static void read_finish(struct json_scan *scan, struct event *event) {
    struct span reason;
    if (!json_scan_string(scan, &reason) || !reason.len || span_is(reason, "None") ||
        event->finish == FINISH_ABORT)
        return;
    if (span_starts(reason, "abort") || span_is(reason, "error") || span_starts(reason, "cancel"))
        event->finish = FINISH_ABORT;
    else
        event->finish = span_is(reason, "length") ? FINISH_LENGTH : FINISH_STOP;
}

static void read_error(struct json_scan *scan, struct event *event) {
    char first = json_scan_peek(scan);
    event->is_error |= holds_text(scan) || first == '{' || first == 't';
}

static void read_choice(struct json_scan *scan, struct event *event) {
    if (!json_scan_enter(scan, '{'))
        return;
    for (struct span key; json_scan_member(scan, &key);) {
        if (span_is(key, "text"))
            read_answer(scan, event);
        else if (span_is(key, "delta") || span_is(key, "message"))
            read_message(scan, event);
        else if (span_is(key, "finish_reason"))
            read_finish(scan, event);
        else if (span_is(key, "error"))
            read_error(scan, event);
        else
            json_scan_skip(scan);
    }
}

/* llama.cpp's "timings" and vLLM's "metrics". vLLM's first-token time starts at scheduling. */
static void read_timings(struct json_scan *scan, struct event *event) {
    static const struct {
        const char *key;
        enum timing timing;
    } keys[] = {{"prompt_ms", TIMING_PREFILL_MS},
                {"time_to_first_token_ms", TIMING_PREFILL_MS},
                {"predicted_ms", TIMING_DECODE_MS},
                {"generation_time_ms", TIMING_DECODE_MS},
                {"queue_time_ms", TIMING_QUEUE_MS},
                {"draft_n", TIMING_DRAFTED_TOKENS},
                {"draft_n_accepted", TIMING_ACCEPTED_TOKENS}};
    if (!json_scan_enter(scan, '{'))
        return;
    event->has_timings = true;
    for (struct span key; json_scan_member(scan, &key);) {
        double value;
        if (!json_scan_number(scan, &value) || !(value >= 0 && value <= INT32_MAX))
            continue;
        if (span_is(key, "cache_n"))
            event->usage.cached_tokens = (int32_t)value;
        for (size_t i = 0; i < COUNT_OF(keys); i++)
            if (span_is(key, keys[i].key))
                event->timings.values[keys[i].timing] = (float)value;
    }
}

static void read_triton_member(struct json_scan *scan, struct span key, struct event *event) {
    if (span_is(key, "text_output")) {
        event->has_text_output = true;
        read_answer(scan, event);
    } else if (span_is(key, "finish_reason")) {
        event->has_finish_field = true;
        read_finish(scan, event);
    } else if (span_is(key, "num_output_tokens")) {
        read_count(scan, &event->added_tokens);
    } else if (span_is(key, "num_input_tokens")) {
        read_count(scan, &event->usage.input_tokens);
    } else {
        json_scan_skip(scan);
    }
}

bool event_scan(struct span json, struct event *event) {
    *event =
        (struct event){.usage = NO_USAGE, .added_tokens = UNKNOWN_COUNT, .timings = NO_TIMINGS};
    struct json_scan scan = json_scan_of(json);
    if (!json_scan_enter(&scan, '{'))
        return false;
    for (struct span key, text; json_scan_member(&scan, &key);) {
        if (span_is(key, "data")) {
            read_embeddings(&scan, event);
        } else if (span_is(key, "choices")) {
            if (json_scan_enter(&scan, '['))
                while (json_scan_element(&scan))
                    read_choice(&scan, event);
        } else if (span_is(key, "usage")) {
            read_usage(&scan, &event->usage);
        } else if (span_is(key, "object")) {
            event->is_error |= json_scan_string(&scan, &text) && span_is(text, "error");
        } else if (span_is(key, "error")) {
            read_error(&scan, event);
        } else if (span_is(key, "timings") || span_is(key, "metrics")) {
            read_timings(&scan, event);
        } else {
            read_triton_member(&scan, key, event);
        }
    }
    return json_scan_finished(&scan);
}

void event_add_error_message(struct buf *out, struct span body) {
    json_t *root = body.len <= MAX_PARSED_BYTES ? json_loadb(body.at, body.len, 0, NULL) : NULL;
    json_t *error = json_object_get(root, "error");
    const json_t *places[] = {json_object_get(error, "message"), json_object_get(root, "message"),
                              error, json_object_get(root, "detail")};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (json_string_length(places[i])) {
            body = span_of(json_string_value(places[i]));
            break;
        }
    }
    text_add_clean(out, span_trim(body), MAX_MESSAGE_BYTES);
    json_decref(root);
}
