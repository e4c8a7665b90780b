/* Anthropic's Messages: turns of content blocks in, and a stream of blocks out. */
#include "api/openai.h"
#include "api/transcribe.h"
#include "api/translation.h"
#include "base/clock.h"
#include "base/text.h"

static void add_image(const struct image *image, struct body *body) {
    body_add_text(body, "{\"type\":\"image\",\"source\":{\"type\":");
    if (image->media_type.len) {
        body_add_string(body, "\"base64\",\"media_type\":", image->media_type);
        body_add_text(body, ",\"data\":\"");
        image_add_data(image, body);
        body_add_text(body, "\"");
    } else {
        body_add_string(body, "\"url\",\"url\":", image->url);
    }
    body_add_text(body, "}}");
}

static void add_function(struct span function, struct body *body) {
    body_add_member_of(body, "{\"name\":", function, "name");
    body_add_member_of(body, ",\"description\":", function, "description");
    if (!body_add_member_of(body, ",\"input_schema\":", function, "parameters"))
        body_add_text(body, ",\"input_schema\":{\"type\":\"object\",\"properties\":{}}");
    body_add_member_of(body, ",\"strict\":", function, "strict");
    body_add_text(body, "}");
}

static bool add_tools(struct span tools, struct body *body) {
    return translate_tools(tools, add_function, true, body);
}

static bool add_tool_choice(struct span choice, struct body *body) {
    if (span_starts(choice, "\"")) {
        body_add_string(body, "{\"type\":",
                        span_is(choice, "\"required\"") ? span_of("any") : json_unquoted(choice));
    } else if (!body_add_member_of(body, "{\"type\":\"tool\",\"name\":",
                                   json_member_among(choice, "function"), "name")) {
        body_add(body, choice);
        return span_is_among(json_text_among(choice, "type"), "auto any tool none");
    }
    body_add_text(body, "}");
    return true;
}

static bool add_format(struct span format, struct body *body) {
    struct span type = json_text_among(format, "type");
    struct span named = json_member_among(format, "json_schema");
    struct span schema = json_member_among(named.len ? named : format, "schema");
    if (span_is(type, "text")) {
        body_add_text(body, "{}");
        return true;
    }
    body_add_text(body, "{\"format\":{\"type\":\"json_schema\",\"schema\":");
    body_add(body, schema.len ? schema : span_of("{\"type\":\"object\"}"));
    body_add_text(body, "}}");
    return span_is(type, "json_object") || (span_is(type, "json_schema") && schema.len);
}

static bool add_stops(struct span stops, struct body *body) {
    bool is_one = span_starts(stops, "\"");
    body_add_text(body, is_one ? "[" : "");
    body_add(body, stops);
    body_add_text(body, is_one ? "]" : "");
    return true;
}

static const struct shapes shapes = {
    .text_type = "text",
    .reply_type = "text",
    .own_parts = "text image document tool_use tool_result thinking redacted_thinking",
    .system_field = "system",
    .add_image = add_image,
    .fields = (const struct field_rule[]){
        {"tools", .add_value = add_tools},
        {"tool_choice", .add_value = add_tool_choice},
        {"response_format", .key = "output_config", .add_value = add_format},
        {"stop", .key = "stop_sequences", .add_value = add_stops},
        {"parallel_tool_calls", .idle = "true"},
        {"presence_penalty", .idle = "0"},
        {"frequency_penalty", .idle = "0"},
        {.name = "reasoning_effort"},
        {.name = "reasoning"},
        {.name = "seed"},
        {.name = "logit_bias"},
        {.name = "top_logprobs"},
        {0}}};

static json_t *schema_fields(json_t *schema) {
    return json_pack("{s:{s:{s:s,s:O}}}", "output_config", "format", "type", "json_schema",
                     "schema", schema);
}

static void prepare(struct api_template *template, const struct api_paths *paths) {
    (void)paths;
    template->fixed_fields = json_pack("{s:s*,s:b}", "model", template->choices.model, "stream",
                                       template->choices.stream);
}

/* Returns how many messages went into it. */
static size_t add_system(const struct request *request, struct body *body) {
    size_t count = 0;
    struct span unused;
    while (count < request->message_count && request->messages[count].speaker == SPEAKER_SYSTEM)
        translate_members(&request->messages[count++], &unused, body);
    if (!count)
        return 0;
    const char *separator = "";
    body_add_text(body, count == 1 ? "\"system\":" : "\"system\":[");
    if (count == 1)
        translate_content(&shapes, request, request->messages, body);
    for (size_t i = 0; count > 1 && i < count; i++)
        translate_parts(&shapes, request, &request->messages[i], &separator, body);
    body_add_text(body, count == 1 ? "," : "],");
    return count;
}

static void add_call(const struct tool_call *call, struct body *body) {
    body_add_string(body, "{\"type\":\"tool_use\",\"id\":", call->id);
    body_add_string(body, ",\"name\":", call->name);
    body_add_text(body, ",\"input\":");
    size_t start = body->text.len;
    json_add_embedded(&body->text, call->arguments.len ? call->arguments : span_of("{}"));
    struct json_scan scan = json_scan_of(span_after(buf_span(&body->text), start));
    bool is_object = json_scan_peek(&scan) == '{';
    json_scan_skip(&scan);
    if (!is_object || !json_scan_finished(&scan))
        body_refuse(body, "arguments that are not a JSON object, in a call of ", call->name);
    body_add_text(body, "}");
}

static void add_turn(const struct request *request, const struct message *message,
                     struct body *body) {
    struct span reasoning;
    bool has_reasoning = translate_members(message, &reasoning, body);
    body_add_string(body, "{\"role\":", span_of(speaker_role(message->speaker)));
    body_add_text(body, ",\"content\":");
    if (!has_reasoning && !message->call_count) {
        translate_content(&shapes, request, message, body);
        body_add_text(body, "}");
        return;
    }
    const char *separator = has_reasoning ? "," : "";
    body_add_text(body, "[");
    if (has_reasoning) {
        body_add_string(body, "{\"type\":\"thinking\",\"thinking\":", reasoning);
        body_add_text(body, ",\"signature\":\"\"}");
    }
    translate_parts(&shapes, request, message, &separator, body);
    for (size_t i = 0; i < message->call_count; i++, separator = ",") {
        body_add_text(body, separator);
        add_call(&request->calls[message->first_call + i], body);
    }
    body_add_text(body, "]}");
}

/* The results of one turn's calls must share a message. Returns the index after them. */
static size_t add_results(const struct request *request, size_t index, struct body *body) {
    const char *separator = "{\"role\":\"user\",\"content\":[";
    struct span unused;
    for (; index < request->message_count && request->messages[index].speaker == SPEAKER_TOOL;
         index++, separator = ",") {
        const struct message *message = &request->messages[index];
        translate_members(message, &unused, body);
        body_add_text(body, separator);
        body_add_string(body, "{\"type\":\"tool_result\",\"tool_use_id\":", message->call_id);
        body_add_text(body, ",\"content\":");
        translate_content(&shapes, request, message, body);
        body_add_text(body, "}");
    }
    body_add_text(body, "]}");
    return index;
}

/* On this route vLLM drops ignore_eos, and takes min_tokens. */
static void add_least_length(const struct api_template *template, const struct request *request,
                             struct body *body) {
    static const char key[] = ",\"min_tokens\":";
    if (request->max_tokens < 1 || !api_template_sends_ignore_eos(template) ||
        api_withholds_ignore_eos(&template->choices, request->traits) ||
        json_object_get(template->choices.extra_body, "min_tokens") ||
        (request->fields.len && memmem(request->fields.at, request->fields.len, key, strlen(key))))
        return;
    body_add_text(body, key);
    text_add_decimal(&body->text, request->max_tokens, 0);
}

static void encode(const struct api_template *template, const struct request *request,
                   struct body *body) {
    body_begin(template, request, body);
    size_t first = add_system(request, body);
    body_add_text(body, "\"messages\":[");
    for (size_t i = first; i < request->message_count;) {
        body_add_text(body, i > first ? "," : "");
        if (request->messages[i].speaker == SPEAKER_TOOL)
            i = add_results(request, i, body);
        else
            add_turn(request, &request->messages[i++], body);
    }
    body_add_text(body, "]");
    add_least_length(template, request, body);
    body_end(template, request, body);
}

static void read_stop_reason(struct json_scan *scan, struct event *event) {
    struct json_scan ahead = *scan;
    struct span reason;
    if (!json_scan_string(scan, &reason))
        return;
    event_read_finish(&ahead, event_only_choice(event));
    if (span_is(reason, "max_tokens") || span_is(reason, "model_context_window_exceeded"))
        event->choices->finish = FINISH_LENGTH;
}

static const char *const prompt_keys[PROMPT_PARTS] = {
    [PROMPT_UNCACHED] = "input_tokens",
    [PROMPT_CACHE_READ] = "cache_read_input_tokens",
    [PROMPT_CACHE_WRITTEN] = "cache_creation_input_tokens"};

static void add_count(struct span usage, const char *key, int32_t *sum) {
    int32_t count = event_count_among(usage, key);
    if (count > 0)
        *sum = (int32_t)min_i64(max_i64(*sum, 0) + count, INT32_MAX);
}

/* The totals leave out the pass that read the whole prompt in order to compact it. */
static void add_compactions(struct span iterations, struct event *event) {
    struct json_scan scan = json_scan_of(iterations);
    for (bool entered = json_scan_enter(&scan, '['); entered && json_scan_element(&scan);) {
        struct span pass = json_scan_raw(&scan);
        if (!span_is(json_text_among(pass, "type"), "compaction"))
            continue;
        for (size_t i = 0; i < PROMPT_PARTS; i++)
            add_count(pass, prompt_keys[i], &event->prompt_parts[i]);
        add_count(pass, "output_tokens", &event->usage.output_tokens);
    }
}

/* Here input_tokens leaves out what the cache served, and what was written to it. */
static void read_usage(struct json_scan *scan, struct event *event) {
    struct span key, iterations = span_of("");
    for (bool entered = json_scan_enter(scan, '{'); entered && json_scan_member(scan, &key);) {
        size_t part = 0;
        while (part < PROMPT_PARTS && !span_is(key, prompt_keys[part]))
            part++;
        if (part < PROMPT_PARTS) {
            event_read_count(scan, &event->prompt_parts[part]);
        } else if (span_is(key, "iterations")) {
            iterations = json_scan_raw(scan);
        } else if (span_is(key, "output_tokens")) {
            event_read_count(scan, &event->usage.output_tokens);
        } else if (span_is(key, "output_tokens_details")) {
            event->usage.reasoning_tokens =
                event_count_among(json_scan_raw(scan), "thinking_tokens reasoning_tokens");
        } else {
            json_scan_skip(scan);
        }
    }
    add_compactions(iterations, event);
    event->has_prompt_parts = true;
}

/* The output count that opens a stream is a placeholder. */
static void read_start(struct json_scan *scan, struct event *event) {
    struct json_scan usage = json_scan_of(json_member_among(json_scan_raw(scan), "usage"));
    read_usage(&usage, event);
    event->usage.output_tokens = event->usage.reasoning_tokens = UNKNOWN_COUNT;
    event->signs |= OPENS_REPLY;
}

/* Thinking is signed whether it is whole, summarised or left out. */
static unsigned signs_of_block(struct span type) {
    if (span_is(type, "thinking"))
        return OPENS_REASONING | MAY_SUMMARISE;
    if (span_is(type, "redacted_thinking"))
        return OPENS_REASONING | MAY_SUMMARISE | REDACTS_REASONING;
    return !type.len || span_is_among(type, "text tool_use") ? 0 : TAKES_OTHER_STEP | OPENS_ANSWER;
}

/* A delta, or a block. Signatures, citations and ids are not output. Returns whether it belongs to
 * a tool call. */
static bool read_block(struct json_scan *scan, struct event *event, struct content *content) {
    struct span key, text;
    bool is_call = false;
    for (bool entered = json_scan_enter(scan, '{'); entered && json_scan_member(scan, &key);) {
        bool is_text = span_is(key, "text"), is_thinking = span_is(key, "thinking"),
             is_arguments = span_is(key, "partial_json");
        if (span_is(key, "stop_reason")) {
            read_stop_reason(scan, event);
        } else if (!is_text && !is_thinking && !is_arguments && !span_is(key, "name")) {
            json_scan_skip(scan);
        } else if (json_scan_string(scan, &text)) {
            content->is_given = true;
            token_guess_add(is_thinking ? &content->reasoning : &content->answer,
                            token_guess_of(text));
            content->text = is_text ? text : content->text;
            content->arguments = is_arguments ? text : content->arguments;
            is_call |= !is_text && !is_thinking;
        }
    }
    return is_call;
}

static void read_whole_content(struct json_scan *scan, struct event *event) {
    struct content *content = &event_only_choice(event)->message;
    json_scan_peek(scan);
    const char *start = scan->at;
    for (bool entered = json_scan_enter(scan, '['); entered && json_scan_element(scan);)
        read_block(scan, event, content);
    content->text = content->arguments = (struct span){0};
    content->calls = (struct span){start, (size_t)(scan->at - start)};
}

static bool decode(struct span json, struct event *event) {
    struct json_scan scan = json_scan_of(json);
    struct span key, type = span_of("");
    event_clear(event);
    if (!json_scan_enter(&scan, '{'))
        return false;
    while (json_scan_member(&scan, &key)) {
        bool is_delta = span_is(key, "delta");
        if (span_is(key, "type")) {
            json_scan_string(&scan, &type);
        } else if (is_delta || span_is(key, "content_block")) {
            struct content *content = &event_only_choice(event)->delta;
            if (!is_delta) {
                struct json_scan ahead = scan;
                event->signs |= signs_of_block(json_text_among(json_scan_raw(&ahead), "type"));
            }
            if (read_block(&scan, event, content))
                content->calls = json;
            /* An empty delta may be a token, but the empty start of a block is none. */
            content->is_given &= is_delta || content_has_output(content);
        } else if (span_is(key, "usage")) {
            read_usage(&scan, event);
        } else if (span_is(key, "message") && json_scan_peek(&scan) == '{') {
            read_start(&scan, event);
        } else if (span_is(key, "content")) {
            read_whole_content(&scan, event);
        } else if (span_is(key, "stop_reason")) {
            read_stop_reason(&scan, event);
        } else {
            openai_read_status(&scan, key, event);
        }
    }
    event->is_error |= span_is(type, "error");
    if (span_is(type, "message_stop"))
        event->stream_end = STREAM_END_HERE;
    return json_scan_finished(&scan);
}

/* A streamed call begins with an empty input, which its deltas replace. */
static void transcribe_block(struct transcript *transcript, struct span block, int32_t index) {
    struct span type = json_text_among(block, "type"), input = json_member_among(block, "input");
    struct json_scan scan = json_scan_of(input);
    bool has_input = json_scan_enter(&scan, '{') && json_scan_peek(&scan) != '}';
    if (signs_of_block(type) & OPENS_ANSWER && !json_member_among(block, "partial_json").len)
        transcript->answer_at = transcript->text.len;
    if (span_is(type, "text"))
        buf_add(&transcript->text, json_text_among(block, "text"));
    else if (span_is(type, "tool_use") || span_is(type, "input_json_delta"))
        transcribe_call(transcript,
                        &(struct call_piece){
                            index, json_text_among(block, "id"), json_text_among(block, "name"),
                            has_input ? input : json_text_among(block, "partial_json"),
                            .arguments_are_json = has_input});
}

/* `json` is the content of a whole reply, or an event that begins or continues a call. */
static void transcribe_calls(struct transcript *transcript, struct span json) {
    struct json_scan scan = json_scan_of(json);
    int32_t index = UNKNOWN_COUNT;
    if (json_scan_peek(&scan) == '[') {
        for (json_scan_enter(&scan, '['); json_scan_element(&scan);)
            transcribe_block(transcript, json_scan_raw(&scan), ++index);
        return;
    }
    index = event_count_among(json, "index");
    transcribe_block(transcript, json_member_among(json, "delta content_block"), index);
}

const struct api api_messages = {
    .name = "messages",
    .route = "/messages",
    .traits = GENERATES | HAS_ROLES | TAKES_ROW_FIELDS | TAKES_IMAGES | TAKES_SCHEMA |
              MAY_DROP_FIELDS | HAS_CLOSING_EVENT,
    .prompt_field = "messages",
    .length_fields = {"max_tokens"},
    .header = "anthropic-version: 2023-06-01",
    .key_header = "x-api-key",
    .prepare = prepare,
    .encode = encode,
    .decode = decode,
    .shapes = &shapes,
    .schema_fields = schema_fields,
    .transcribe_calls = transcribe_calls,
};
