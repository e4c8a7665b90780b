#include "api/event.h"

#include <jansson.h>
#include <stddef.h>

#include "base/memory.h"
#include "base/text.h"

enum { MAX_MESSAGE_BYTES = 300, MAX_PARSED_BYTES = 1 << 20 };

void event_read_count(struct json_scan *scan, int32_t *count) {
    double value;
    if (json_scan_number(scan, &value) && value >= 0 && value <= INT32_MAX)
        *count = (int32_t)value;
}

int32_t event_count_among(struct span object, const char *keys) {
    struct json_scan scan = json_scan_of(json_member_among(object, keys));
    int32_t count = UNKNOWN_COUNT;
    event_read_count(&scan, &count);
    return count;
}

/* These describe a part or a tool call. The model did not write them. */
static bool is_label(struct span key) {
    return span_is(key, "id") || span_is(key, "format") || span_is(key, "signature") ||
           span_is(key, "data") || span_is(key, "extra_content");
}

bool event_names_thinking(struct span name) {
    return span_starts(name, "thinking") || span_starts(name, "reasoning");
}

void event_read_text(struct json_scan *scan, struct token_guess *sum,
                     struct token_guess *reasoning) {
    struct span text, key;
    char first = json_scan_peek(scan);
    if (first == '[') {
        for (json_scan_enter(scan, '['); json_scan_element(scan);)
            event_read_text(scan, sum, reasoning);
    } else if (first == '{') {
        struct token_guess part = {0};
        bool is_thinking = false;
        for (json_scan_enter(scan, '{'); json_scan_member(scan, &key);) {
            if (span_is(key, "type"))
                is_thinking = json_scan_string(scan, &text) && event_names_thinking(text);
            else if (is_label(key))
                json_scan_skip(scan);
            else
                event_read_text(scan, event_names_thinking(key) ? reasoning : &part, reasoning);
        }
        token_guess_add(is_thinking ? reasoning : sum, part);
    } else if (json_scan_string(scan, &text)) {
        token_guess_add(sum, token_guess_of(text));
    }
}

void event_read_answer(struct json_scan *scan, struct content *content) {
    content->is_given = true;
    char first = json_scan_peek(scan);
    const char *start = scan->at;
    if (first != '"')
        event_read_text(scan, &content->answer, &content->reasoning);
    else if (json_scan_string(scan, &content->text))
        token_guess_add(&content->answer, token_guess_of(content->text));
    if (first == '[')
        content->parts = (struct span){start, (size_t)(scan->at - start)};
}

void event_read_finish(struct json_scan *scan, struct choice *choice) {
    struct span reason;
    if (!json_scan_string(scan, &reason) || !reason.len || span_is(reason, "None"))
        return;
    if (span_starts(reason, "abort") || span_is(reason, "error") || span_starts(reason, "cancel"))
        choice->finish = FINISH_ABORT;
    else
        choice->finish = span_is(reason, "length") ? FINISH_LENGTH : FINISH_STOP;
}

void event_read_error(struct json_scan *scan, struct event *event) {
    char first = json_scan_peek(scan);
    struct token_guess text = {0};
    event_read_text(scan, &text, &text);
    event->is_error |= text.pieces || first == '{' || first == 't';
}

struct choice *event_add_choice(struct event *event) {
    event->choice_count += event->choice_count < MAX_CHOICES;
    struct choice *choice = &event->choices[event->choice_count - 1];
    *choice = (struct choice){0};
    return choice;
}

void event_clear(struct event *event) {
    memset(event, 0, offsetof(struct event, choices));
    event->usage = NO_USAGE;
    event->added_tokens = UNKNOWN_COUNT;
    event->timings = NO_TIMINGS;
    for (size_t i = 0; i < PROMPT_PARTS; i++)
        event->prompt_parts[i] = UNKNOWN_COUNT;
}

bool event_read(struct span json, struct event *event, member_reader *read_member) {
    event_clear(event);
    struct json_scan scan = json_scan_of(json);
    if (!json_scan_enter(&scan, '{'))
        return false;
    for (struct span key; json_scan_member(&scan, &key);)
        read_member(&scan, key, event);
    return json_scan_finished(&scan);
}

/* A failed Responses stream has its error inside the response. */
static json_t *parse_error(struct span body) {
    struct span response = json_member_among(body, "response");
    body = json_member_among(response, "error").len ? response : body;
    return body.len <= MAX_PARSED_BYTES ? json_loadb(body.at, body.len, 0, NULL) : NULL;
}

/* A number, or a name such as OpenAI's rate_limit_exceeded and Anthropic's overloaded_error. */
static int status_in(const json_t *code) {
    const char *text = json_is_string(code) ? json_string_value(code) : "";
    json_int_t status = *text ? strtol(text, NULL, 10) : json_integer_value(code);
    if (strcasestr(text, "rate_limit") || strcasestr(text, "ratelimit") ||
        strcasestr(text, "overloaded") || !strcasecmp(text, "resource_exhausted"))
        return 429;
    return status >= 400 && status < 600 ? (int)status : 0;
}

int event_error_status(struct span body) {
    static const char *const keys[] = {"code", "http_status_code", "status_code", "status",
                                       "type", "error_type"};
    json_t *root = parse_error(body), *error = json_object_get(root, "error");
    int status = 0;
    for (size_t i = 0; !status && i < COUNT_OF(keys); i++)
        status = status_in(json_object_get(json_is_object(error) ? error : root, keys[i]));
    json_decref(root);
    return status;
}

void event_add_error_message(struct buf *out, struct span body) {
    json_t *root = parse_error(body);
    json_t *error = json_object_get(root, "error");
    const json_t *places[] = {json_object_get(error, "message"), json_object_get(root, "message"),
                              error, json_object_get(root, "detail")};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (json_string_length(places[i])) {
            body = span_of(json_string_value(places[i]));
            break;
        }
    }
    text_add_foreign(out, span_trim(body), MAX_MESSAGE_BYTES);
    json_decref(root);
}
