#include "api/openai.h"

#include "base/memory.h"

void openai_prepare(struct api_template *template, const struct api_paths *paths) {
    (void)paths;
    const struct api_choices *choices = &template->choices;
    json_t *fields = json_pack("{s:s*,s:b}", "model", choices->model, "stream", choices->stream);
    if (choices->stream && choices->fields & FIELD_INCLUDE_USAGE) {
        json_t *running = choices->fields & FIELD_CONTINUOUS_USAGE ? json_true() : NULL;
        json_object_set_new(
            fields, "stream_options",
            json_pack("{s:b,s:o*}", "include_usage", true, "continuous_usage_stats", running));
    }
    template->fixed_fields = fields;
}

/* Moves to the value of the next member with this name. False at the end of the object. */
static bool skip_to(struct json_scan *scan, const char *name) {
    for (struct span key; json_scan_member(scan, &key); json_scan_skip(scan))
        if (span_is(key, name))
            return true;
    return false;
}

/* xAI and Gemini leave reasoning out of completion_tokens, and only total_tokens shows it. Some
 * gateways leave cached tokens out of prompt_tokens instead, and that remainder is not output. */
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
            event_read_count(scan, &usage->cached_tokens);
        else if (names_cache_writes(key))
            event_read_count(scan, cache_written);
        else
            json_scan_skip(scan);
    }
}

static void read_output_details(struct json_scan *scan, struct usage *usage) {
    for (bool entered = json_scan_enter(scan, '{'); entered && skip_to(scan, "reasoning_tokens");)
        event_read_count(scan, &usage->reasoning_tokens);
}

static inline void read_usage_with(struct json_scan *scan, const struct usage_keys *keys,
                                   struct usage *usage) {
    int32_t total = UNKNOWN_COUNT, cache_read = 0, cache_written = 0;
    if (!json_scan_enter(scan, '{'))
        return;
    *usage = (struct usage){UNKNOWN_COUNT, UNKNOWN_COUNT, usage->cached_tokens, UNKNOWN_COUNT};
    for (struct span key; json_scan_member(scan, &key);) {
        if (span_is(key, keys->input))
            event_read_count(scan, &usage->input_tokens);
        else if (span_is(key, keys->output))
            event_read_count(scan, &usage->output_tokens);
        else if (span_is(key, "total_tokens"))
            event_read_count(scan, &total);
        else if (span_is(key, "reasoning_tokens"))
            event_read_count(scan, &usage->reasoning_tokens);
        else if (span_is(key, "cached_tokens") || span_is(key, "prompt_cache_hit_tokens"))
            event_read_count(scan, &usage->cached_tokens);
        else if (span_is(key, "cache_read_input_tokens"))
            event_read_count(scan, &cache_read);
        else if (names_cache_writes(key))
            event_read_count(scan, &cache_written);
        else if (span_is(key, keys->input_details))
            read_prompt_details(scan, usage, &cache_written);
        else if (span_is(key, keys->output_details))
            read_output_details(scan, usage);
        else
            json_scan_skip(scan);
    }
    if (cache_read > usage->cached_tokens && cache_read)
        usage->cached_tokens = cache_read;
    count_reasoning_in(usage, total, cache_read || cache_written);
}

void openai_read_usage(struct json_scan *scan, const struct usage_keys *keys, struct usage *usage) {
    read_usage_with(scan, keys, usage);
}

static void read_usage(struct json_scan *scan, struct usage *usage) {
    static const struct usage_keys keys = {"prompt_tokens", "completion_tokens",
                                           "prompt_tokens_details", "completion_tokens_details"};
    read_usage_with(scan, &keys, usage);
}

/* Finds the arguments of the first tool call. It reads ahead, in a copy of the scan. */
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
            event_read_answer(scan, content);
        } else if (span_is(key, "tool_calls") || span_is(key, "function_call") ||
                   span_is(key, "refusal")) {
            bool has_calls = strchr("[{", json_scan_peek(scan));
            const char *start = scan->at;
            find_arguments(*scan, &content->arguments);
            event_read_text(scan, &content->answer, &content->answer);
            if (has_calls && !content->calls.len)
                content->calls = (struct span){start, (size_t)(scan->at - start)};
        } else if (span_is(key, "role")) {
            content->has_role = json_scan_string(scan, &key);
        } else if (event_names_thinking(key) && !span_is(key, "reasoning_opaque")) {
            /* Gateways give the same thinking under two or three names. */
            struct token_guess thought = {0};
            event_read_text(scan, &thought, &thought);
            if (thought.pieces > content->reasoning.pieces)
                content->reasoning = thought;
        } else {
            json_scan_skip(scan);
        }
    }
}

static void read_choice(struct json_scan *scan, struct event *event) {
    if (!json_scan_enter(scan, '{'))
        return;
    struct choice *choice = event_add_choice(event);
    for (struct span key; json_scan_member(scan, &key);) {
        if (span_is(key, "index"))
            event_read_count(scan, &choice->index);
        else if (span_is(key, "text"))
            event_read_answer(scan, &choice->delta);
        else if (span_is(key, "delta"))
            read_content(scan, &choice->delta);
        else if (span_is(key, "finish_reason"))
            event_read_finish(scan, choice);
        else if (span_is(key, "message"))
            read_content(scan, &choice->message);
        else if (span_is(key, "usage"))
            read_usage(scan, &event->usage);
        else if (span_is(key, "error"))
            event_read_error(scan, event);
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

static inline bool read_status(struct json_scan *scan, struct span key, struct event *event) {
    struct span text;
    if (span_is(key, "object"))
        event->is_error |= json_scan_string(scan, &text) && span_is(text, "error");
    else if (span_is(key, "error"))
        event_read_error(scan, event);
    else if (span_is(key, "timings") || span_is(key, "metrics"))
        read_timings(scan, event);
    else
        return false;
    return true;
}

void openai_read_status(struct json_scan *scan, struct span key, struct event *event) {
    if (!read_status(scan, key, event))
        json_scan_skip(scan);
}

void openai_read_member(struct json_scan *scan, struct span key, struct event *event) {
    if (span_is(key, "choices")) {
        for (bool entered = json_scan_enter(scan, '['); entered && json_scan_element(scan);)
            read_choice(scan, event);
    } else if (span_is(key, "usage")) {
        read_usage(scan, &event->usage);
    } else if (span_is(key, "x_groq")) {
        for (bool entered = json_scan_enter(scan, '{'); entered && skip_to(scan, "usage");)
            read_usage(scan, &event->usage);
    } else if (!read_status(scan, key, event)) {
        triton_read_member(scan, key, event);
    }
}

bool openai_decode(struct span json, struct event *event) {
    return event_read(json, event, openai_read_member);
}
