#include "api/event.h"

#include <jansson.h>
#include <stddef.h>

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

/* xAI and Gemini leave reasoning out of completion_tokens, and only the total shows it. Some
 * gateways leave cached tokens out of prompt_tokens instead, which is no output. */
static void count_reasoning_in(struct usage *usage, int32_t total, bool counts_cache_apart) {
    if (usage->output_tokens < 0)
        return;
    int64_t rest =
        usage->input_tokens < 0 ? 0 : (int64_t)total - usage->input_tokens - usage->output_tokens;
    if (usage->reasoning_tokens <= 0 && rest > 1 && !counts_cache_apart &&
        rest != usage->cached_tokens)
        usage->reasoning_tokens = (int32_t)rest;
    bool is_apart = usage->reasoning_tokens > usage->output_tokens ||
                    (usage->reasoning_tokens > 0 && rest >= usage->reasoning_tokens &&
                     (rest == usage->reasoning_tokens || !counts_cache_apart));
    if (is_apart && usage->output_tokens <= INT32_MAX - usage->reasoning_tokens)
        usage->output_tokens += usage->reasoning_tokens;
}

static bool names_cache_writes(struct span key) {
    return span_starts(key, "cache_creation_") || span_starts(key, "cache_write_");
}

static void read_prompt_details(struct json_scan *scan, struct usage *usage,
                                int32_t *cache_written) {
    struct span key;
    for (bool entered = json_scan_enter(scan, '{'); entered && json_scan_member(scan, &key);) {
        if (span_is(key, "cached_tokens"))
            read_count(scan, &usage->cached_tokens);
        else if (names_cache_writes(key))
            read_count(scan, cache_written);
        else
            json_scan_skip(scan);
    }
}

static void read_usage(struct json_scan *scan, struct usage *usage) {
    int32_t total = UNKNOWN_COUNT, cache_read = 0, cache_written = 0;
    if (!json_scan_enter(scan, '{'))
        return;
    *usage = (struct usage){UNKNOWN_COUNT, UNKNOWN_COUNT, usage->cached_tokens, UNKNOWN_COUNT};
    for (struct span key; json_scan_member(scan, &key);) {
        if (span_is(key, "prompt_tokens"))
            read_count(scan, &usage->input_tokens);
        else if (span_is(key, "completion_tokens"))
            read_count(scan, &usage->output_tokens);
        else if (span_is(key, "total_tokens"))
            read_count(scan, &total);
        else if (span_is(key, "reasoning_tokens"))
            read_count(scan, &usage->reasoning_tokens);
        else if (span_is(key, "cached_tokens") || span_is(key, "prompt_cache_hit_tokens"))
            read_count(scan, &usage->cached_tokens);
        else if (span_is(key, "cache_read_input_tokens"))
            read_count(scan, &cache_read);
        else if (names_cache_writes(key))
            read_count(scan, &cache_written);
        else if (span_is(key, "prompt_tokens_details"))
            read_prompt_details(scan, usage, &cache_written);
        else if (span_is(key, "completion_tokens_details"))
            read_count_within(scan, "reasoning_tokens", &usage->reasoning_tokens);
        else
            json_scan_skip(scan);
    }
    if (cache_read > usage->cached_tokens && cache_read)
        usage->cached_tokens = cache_read;
    count_reasoning_in(usage, total, cache_read || cache_written);
}

static void read_usage_within(struct json_scan *scan, struct usage *usage) {
    struct span key;
    for (bool entered = json_scan_enter(scan, '{'); entered && json_scan_member(scan, &key);) {
        if (span_is(key, "usage"))
            read_usage(scan, usage);
        else
            json_scan_skip(scan);
    }
}

/* These describe a part or a tool call. The model did not write them. */
static bool is_label(struct span key) {
    return span_is(key, "id") || span_is(key, "format") || span_is(key, "signature") ||
           span_is(key, "data") || span_is(key, "extra_content");
}

static bool names_thinking(struct span name) {
    return span_starts(name, "thinking") || span_starts(name, "reasoning");
}

/* Adds up the text of a string, or of content parts or tool calls. A part may say that it is
 * thinking, and then counts as `reasoning`. */
static void read_text(struct json_scan *scan, struct token_guess *sum,
                      struct token_guess *reasoning) {
    struct span text, key;
    char first = json_scan_peek(scan);
    if (first == '[') {
        for (json_scan_enter(scan, '['); json_scan_element(scan);)
            read_text(scan, sum, reasoning);
    } else if (first == '{') {
        struct token_guess part = {0};
        bool is_thinking = false;
        for (json_scan_enter(scan, '{'); json_scan_member(scan, &key);) {
            if (span_is(key, "type"))
                is_thinking = json_scan_string(scan, &text) && names_thinking(text);
            else if (is_label(key))
                json_scan_skip(scan);
            else
                read_text(scan, names_thinking(key) ? reasoning : &part, reasoning);
        }
        token_guess_add(is_thinking ? reasoning : sum, part);
    } else if (json_scan_string(scan, &text)) {
        token_guess_add(sum, token_guess_of(text));
    }
}

static void read_answer(struct json_scan *scan, struct content *content) {
    content->is_given = true;
    if (json_scan_peek(scan) != '"')
        read_text(scan, &content->answer, &content->reasoning);
    else if (json_scan_string(scan, &content->text))
        token_guess_add(&content->answer, token_guess_of(content->text));
}

static void read_embeddings(struct json_scan *scan, struct event *event) {
    struct span key;
    for (bool entered = json_scan_enter(scan, '['); entered && json_scan_element(scan);)
        for (bool is_object = json_scan_enter(scan, '{');
             is_object && json_scan_member(scan, &key);)
            event->has_embeddings |=
                json_scan_raw(scan).len > strlen("null") && span_is(key, "embedding");
}

/* It reads ahead, in a copy of the scan. */
static void find_arguments(struct json_scan scan, struct span *arguments) {
    struct span key;
    if (json_scan_peek(&scan) == '[' && !(json_scan_enter(&scan, '[') && json_scan_element(&scan)))
        return;
    for (bool entered = json_scan_enter(&scan, '{'); entered && json_scan_member(&scan, &key);) {
        if (span_is(key, "function"))
            entered = json_scan_enter(&scan, '{');
        else if (span_is(key, "arguments"))
            entered = !json_scan_string(&scan, arguments);
        else
            json_scan_skip(&scan);
    }
}

static void read_content(struct json_scan *scan, struct content *content) {
    if (!json_scan_enter(scan, '{'))
        return;
    content->is_given = true;
    for (struct span key; json_scan_member(scan, &key);) {
        if (span_is(key, "content")) {
            read_answer(scan, content);
        } else if (span_is(key, "tool_calls") || span_is(key, "function_call") ||
                   span_is(key, "refusal")) {
            find_arguments(*scan, &content->arguments);
            read_text(scan, &content->answer, &content->answer);
        } else if (span_is(key, "role")) {
            content->has_role = json_scan_string(scan, &key);
        } else if (names_thinking(key) && !span_is(key, "reasoning_opaque")) {
            /* Gateways give the same thinking under two or three names. */
            struct token_guess thought = {0};
            read_text(scan, &thought, &thought);
            if (thought.pieces > content->reasoning.pieces)
                content->reasoning = thought;
        } else {
            json_scan_skip(scan);
        }
    }
}

static void read_finish(struct json_scan *scan, struct choice *choice) {
    struct span reason;
    if (!json_scan_string(scan, &reason) || !reason.len || span_is(reason, "None"))
        return;
    if (span_starts(reason, "abort") || span_is(reason, "error") || span_starts(reason, "cancel"))
        choice->finish = FINISH_ABORT;
    else
        choice->finish = span_is(reason, "length") ? FINISH_LENGTH : FINISH_STOP;
}

static void read_error(struct json_scan *scan, struct event *event) {
    char first = json_scan_peek(scan);
    struct token_guess text = {0};
    read_text(scan, &text, &text);
    event->is_error |= text.pieces || first == '{' || first == 't';
}

/* Beyond the limit, the last one stands for all the rest. */
static struct choice *add_choice(struct event *event) {
    event->choice_count += event->choice_count < MAX_CHOICES;
    struct choice *choice = &event->choices[event->choice_count - 1];
    *choice = (struct choice){0};
    return choice;
}

static void read_choice(struct json_scan *scan, struct event *event) {
    if (!json_scan_enter(scan, '{'))
        return;
    struct choice *choice = add_choice(event);
    for (struct span key; json_scan_member(scan, &key);) {
        if (span_is(key, "index"))
            read_count(scan, &choice->index);
        else if (span_is(key, "text"))
            read_answer(scan, &choice->delta);
        else if (span_is(key, "delta"))
            read_content(scan, &choice->delta);
        else if (span_is(key, "finish_reason"))
            read_finish(scan, choice);
        else if (span_is(key, "message"))
            read_content(scan, &choice->message);
        else if (span_is(key, "usage"))
            read_usage(scan, &event->usage);
        else if (span_is(key, "error"))
            read_error(scan, event);
        else
            json_scan_skip(scan);
    }
}

/* Triton's own API has the members of its one choice at the top. */
static struct choice *only_choice(struct event *event) {
    return event->choice_count ? event->choices : add_choice(event);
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
        read_answer(scan, &only_choice(event)->delta);
    } else if (span_is(key, "finish_reason")) {
        event->has_finish_field = true;
        read_finish(scan, only_choice(event));
    } else if (span_is(key, "num_output_tokens")) {
        read_count(scan, &event->added_tokens);
    } else if (span_is(key, "num_input_tokens")) {
        read_count(scan, &event->usage.input_tokens);
    } else {
        json_scan_skip(scan);
    }
}

bool event_scan(struct span json, struct event *event) {
    memset(event, 0, offsetof(struct event, choices));
    event->usage = NO_USAGE;
    event->added_tokens = UNKNOWN_COUNT;
    event->timings = NO_TIMINGS;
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
        } else if (span_is(key, "x_groq")) {
            read_usage_within(&scan, &event->usage);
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

static json_t *parse_error(struct span body) {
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
