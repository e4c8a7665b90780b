/* OpenAI's Responses: a list of items in, and a stream of typed events out. */
#include "api/openai.h"
#include "api/transcribe.h"
#include "api/translation.h"

static void add_image(const struct image *image, struct body *body) {
    body_add_string(body, "{\"type\":\"input_image\",\"detail\":",
                    image->detail.len ? image->detail : span_of("auto"));
    if (image->media_type.len) {
        body_add_text(body, ",\"image_url\":\"data:");
        body_add(body, image->media_type);
        body_add_text(body, ";base64,");
        image_add_data(image, body);
        body_add_text(body, "\"");
    } else {
        body_add_string(body, ",\"image_url\":", image->url);
    }
    body_add_text(body, "}");
}

/* Unlike chat's tools, these are strict unless they say otherwise. */
static void add_function(struct span function, struct body *body) {
    body_add_member_of(body, "{\"type\":\"function\",\"name\":", function, "name");
    body_add_member_of(body, ",\"description\":", function, "description");
    if (!body_add_member_of(body, ",\"parameters\":", function, "parameters"))
        body_add_text(body, ",\"parameters\":{\"type\":\"object\",\"properties\":{}}");
    if (!body_add_member_of(body, ",\"strict\":", function, "strict"))
        body_add_text(body, ",\"strict\":false");
    body_add_text(body, "}");
}

static bool add_tools(struct span tools, struct body *body) {
    return translate_tools(tools, add_function, false, body);
}

static bool add_tool_choice(struct span choice, struct body *body) {
    if (body_add_member_of(body, "{\"type\":\"function\",\"name\":",
                           json_member_among(choice, "function"), "name"))
        body_add_text(body, "}");
    else
        body_add(body, choice);
    return !json_member_among(choice, "allowed_tools custom").len &&
           !span_is_among(json_text_among(choice, "type"), "auto any tool none");
}

static bool add_format(struct span format, struct body *body) {
    struct span named = json_member_among(format, "json_schema");
    body_add_text(body, "{\"format\":");
    if (!named.len) {
        body_add(body, format);
        body_add_text(body, "}");
        return span_is_among(json_member_among(format, "type"), "\"text\" \"json_object\"") &&
               !json_member_among(format, "schema").len;
    }
    body_add_text(body, "{\"type\":\"json_schema\"");
    if (!body_add_member_of(body, ",\"name\":", named, "name"))
        body_add_text(body, ",\"name\":\"" SCHEMA_NAME "\"");
    body_add_member_of(body, ",\"description\":", named, "description");
    body_add_member_of(body, ",\"strict\":", named, "strict");
    bool has_schema = body_add_member_of(body, ",\"schema\":", named, "schema");
    body_add_text(body, "}}");
    return has_schema;
}

static bool add_effort(struct span effort, struct body *body) {
    body_add_string(body, "{\"effort\":", json_unquoted(effort));
    body_add_text(body, "}");
    return true;
}

static const struct shapes shapes = {
    .text_type = "input_text",
    .reply_type = "output_text",
    .own_parts = "input_text output_text input_image input_file refusal",
    .add_image = add_image,
    .fields = (const struct field_rule[]){
        {"tools", .add_value = add_tools},
        {"tool_choice", .add_value = add_tool_choice},
        {"response_format", .key = "text", .add_value = add_format},
        {"reasoning_effort", .key = "reasoning", .add_value = add_effort},
        {0}}};

static json_t *schema_fields(json_t *schema) {
    return json_pack("{s:{s:{s:s,s:s,s:b,s:O}}}", "text", "format", "type", "json_schema", "name",
                     SCHEMA_NAME, "strict", true, "schema", schema);
}

/* By default, the server keeps every reply. */
static void prepare(struct api_template *template, const struct api_paths *paths) {
    (void)paths;
    const struct api_choices *choices = &template->choices;
    template->fixed_fields =
        json_pack("{s:s*,s:b,s:o*}", "model", choices->model, "stream", choices->stream, "store",
                  choices->sends_whole_bodies ? NULL : json_false());
}

static void begin_item(const char **separator, const char *type, struct body *body) {
    buf_printf(&body->text, "%s{\"type\":\"%s\"", *separator, type);
    *separator = ",";
}

static void add_items(const struct request *request, const struct message *message,
                      const char **separator, struct body *body) {
    struct span reasoning;
    if (translate_members(message, &reasoning, body)) {
        begin_item(separator, "reasoning", body);
        buf_printf(&body->text, ",\"id\":\"rs_%td\"", message - request->messages);
        body_add_string(
            body, ",\"summary\":[],\"content\":[{\"type\":\"reasoning_text\",\"text\":", reasoning);
        body_add_text(body, "}]}");
    }
    if (message->speaker == SPEAKER_TOOL) {
        begin_item(separator, "function_call_output", body);
        body_add_string(body, ",\"call_id\":", message->call_id);
        body_add_text(body, ",\"output\":");
        translate_content(&shapes, request, message, body);
        body_add_text(body, "}");
    } else if (!message->call_count || !message_is_empty(request, message)) {
        begin_item(separator, "message", body);
        body_add_string(body, ",\"role\":", span_of(speaker_role(message->speaker)));
        body_add_text(body, ",\"content\":");
        translate_content(&shapes, request, message, body);
        body_add_text(body, "}");
    }
    for (size_t i = 0; i < message->call_count; i++) {
        const struct tool_call *call = &request->calls[message->first_call + i];
        begin_item(separator, "function_call", body);
        body_add_string(body, ",\"call_id\":", call->id);
        body_add_string(body, ",\"name\":", call->name);
        body_add_string(body, ",\"arguments\":", call->arguments);
        body_add_text(body, "}");
    }
}

static void encode(const struct api_template *template, const struct request *request,
                   struct body *body) {
    const char *separator = "";
    body_begin(template, request, body);
    body_add_text(body, "\"input\":[");
    for (size_t i = 0; i < request->message_count; i++)
        add_items(request, &request->messages[i], &separator, body);
    body_add_text(body, "]");
    body_end(template, request, body);
}

static bool is_call(struct span type) {
    return span_is(type, "\"function_call\"") || span_is(type, "\"custom_tool_call\"");
}

static void add_text_of(struct span json, struct token_guess *sum) {
    struct json_scan scan = json_scan_of(json);
    event_read_text(&scan, sum, sum);
}

/* The items of a whole reply. */
static void read_output(struct json_scan *scan, struct content *content) {
    json_scan_peek(scan);
    const char *start = scan->at;
    for (bool entered = json_scan_enter(scan, '['); entered && json_scan_element(scan);) {
        struct token_guess text = {0};
        struct span key, type = span_of("");
        for (bool is_object = json_scan_enter(scan, '{');
             is_object && json_scan_member(scan, &key);) {
            if (span_is(key, "type"))
                type = json_scan_raw(scan);
            else if (span_is_among(key, "content summary name arguments input"))
                event_read_text(scan, &text, &text);
            else
                json_scan_skip(scan);
        }
        token_guess_add(span_is(type, "\"reasoning\"") ? &content->reasoning : &content->answer,
                        text);
    }
    content->is_given = true;
    content->calls = (struct span){start, (size_t)(scan->at - start)};
}

/* Reaching the limit makes a response "incomplete", which is a benchmark's normal end. */
static enum finish finish_of(struct span status, struct span details) {
    if (span_is(status, "cancelled"))
        return FINISH_ABORT;
    if (!span_is(status, "incomplete"))
        return span_is(status, "completed") ? FINISH_STOP : FINISH_NONE;
    struct span reason = json_text_among(details, "reason");
    if (span_starts(reason, "abort") || span_starts(reason, "cancel") || span_is(reason, "error"))
        return FINISH_ABORT;
    return !reason.len || span_starts(reason, "max_") ? FINISH_LENGTH : FINISH_STOP;
}

/* A whole reply, or the copy of it that ends a stream. `status` is used if it gives none. */
static void read_response(struct span json, struct span status, struct event *event) {
    static const struct usage_keys usage_keys = {"input_tokens", "output_tokens",
                                                 "input_tokens_details", "output_tokens_details"};
    struct json_scan scan = json_scan_of(json);
    struct choice *choice = event_add_choice(event);
    struct span key, details = span_of(""), own_status = status;
    for (bool entered = json_scan_enter(&scan, '{'); entered && json_scan_member(&scan, &key);) {
        if (span_is(key, "status"))
            json_scan_string(&scan, &own_status);
        else if (span_is(key, "incomplete_details"))
            details = json_scan_raw(&scan);
        else if (span_is(key, "output"))
            read_output(&scan, &choice->message);
        else if (span_is(key, "usage"))
            openai_read_usage(&scan, &usage_keys, &event->usage);
        else if (span_is(key, "error"))
            event_read_error(&scan, event);
        else
            json_scan_skip(&scan);
    }
    event->is_error |= span_is(status, "failed") || span_is(own_status, "failed");
    event->is_unfinished = span_is_among(own_status, "queued in_progress");
    choice->finish = finish_of(own_status, details);
    if (!choice->finish)
        choice->finish = finish_of(status, details);
}

/* The members of an event, which servers send in any order. */
struct members {
    struct span type, delta, item, response;
    bool has_output;
};

static bool names_call(struct span type) {
    return memmem(type.at, type.len, "_call", strlen("_call"));
}

static void read_delta(struct span kind, struct span delta, struct span json, struct event *event) {
    bool is_text = span_is(kind, "output_text.delta"),
         is_reasoning = !is_text && span_starts(kind, "reasoning"),
         is_arguments = span_is(kind, "function_call_arguments.delta") ||
                        span_is(kind, "custom_tool_call_input.delta");
    /* The model also writes the code and the arguments for the server's own tools. */
    if (!is_text && !is_reasoning && !span_is(kind, "refusal.delta") && !names_call(kind))
        return;
    if (is_reasoning && span_starts(kind, "reasoning_summary"))
        event->signs = MAY_SUMMARISE;
    struct content *content = &event_add_choice(event)->delta;
    content->is_given = true;
    *(is_reasoning ? &content->reasoning : &content->answer) = token_guess_of(delta);
    if (is_text)
        content->text = delta;
    if (is_arguments) {
        content->arguments = delta;
        content->calls = json;
    }
}

static void read_new_item(struct span item, struct span json, struct event *event) {
    struct span type = json_member_among(item, "type");
    if (span_is(type, "\"message\""))
        event->signs = OPENS_ANSWER;
    else if (span_is(type, "\"reasoning\""))
        event->signs = OPENS_REASONING;
    else if (type.len && !is_call(type) && !span_is(type, "\"mcp_list_tools\""))
        event->signs = TAKES_OTHER_STEP;
    if (!type.len || !names_call(type))
        return;
    struct content *content = &event_add_choice(event)->delta;
    content->is_given = true;
    if (is_call(type))
        content->calls = json;
    add_text_of(is_call(type) ? json_member_among(item, "name") : type, &content->answer);
}

/* Each ".done" event repeats what the deltas have said, and so is not output. */
static void read_typed(const struct members *members, struct span json, struct event *event) {
    struct span kind = span_after(members->type, strlen("response."));
    if (members->delta.at) {
        read_delta(kind, members->delta, json, event);
    } else if (span_is(kind, "created")) {
        event->signs = OPENS_REPLY;
    } else if (span_is(kind, "output_item.added")) {
        read_new_item(members->item, json, event);
    } else if (span_is(kind, "function_call_arguments.done") ||
               (span_is(kind, "output_item.done") &&
                is_call(json_member_among(members->item, "type")))) {
        event_add_choice(event)->finished_call = json;
    } else if (span_is_among(kind, "completed incomplete failed cancelled")) {
        read_response(members->response, kind, event);
        event->stream_end = STREAM_END_HERE;
    }
}

static bool decode(struct span json, struct event *event) {
    struct members members = {.type = span_of(""), .item = span_of(""), .response = span_of("")};
    struct json_scan scan = json_scan_of(json);
    event_clear(event);
    if (!json_scan_enter(&scan, '{'))
        return false;
    for (struct span key; json_scan_member(&scan, &key);) {
        if (span_is(key, "type")) {
            json_scan_string(&scan, &members.type);
        } else if (span_is(key, "delta")) {
            json_scan_string(&scan, &members.delta);
        } else if (span_is(key, "item")) {
            members.item = json_scan_raw(&scan);
        } else if (span_is(key, "response")) {
            members.response = json_scan_raw(&scan);
        } else {
            members.has_output |= span_is(key, "output");
            openai_read_status(&scan, key, event);
        }
    }
    if (!json_scan_finished(&scan))
        return false;
    if (span_is(members.type, "error") || span_is(members.type, "response.error"))
        event->is_error = true;
    else if (span_starts(members.type, "response."))
        read_typed(&members, json, event);
    else if (members.has_output)
        read_response(json, span_of(""), event);
    return true;
}

static void transcribe_item(struct transcript *transcript, struct span item, int32_t index) {
    struct span type = json_member_among(item, "type");
    if (is_call(type)) {
        transcribe_call(transcript, &(struct call_piece){index, json_text_among(item, "call_id"),
                                                         json_text_among(item, "name"),
                                                         json_text_among(item, "arguments input"),
                                                         .is_whole = true});
    } else if (span_is(type, "\"message\"")) {
        transcript->answer_at = transcript->text.len;
        transcribe_text_parts(transcript, json_member_among(item, "content"));
    }
}

/* `json` is the output of a whole reply, or an event that begins, continues or repeats a call. */
static void transcribe_calls(struct transcript *transcript, struct span json) {
    struct json_scan scan = json_scan_of(json);
    int32_t index = UNKNOWN_COUNT;
    if (json_scan_peek(&scan) == '[') {
        for (json_scan_enter(&scan, '['); json_scan_element(&scan);)
            transcribe_item(transcript, json_scan_raw(&scan), ++index);
        return;
    }
    index = event_count_among(json, "output_index");
    struct span item = json_member_among(json, "item");
    if (item.len)
        transcribe_item(transcript, item, index);
    else
        transcribe_call(transcript,
                        &(struct call_piece){index, span_of(""), span_of(""),
                                             json_text_among(json, "delta arguments"),
                                             .is_whole = !json_member_among(json, "delta").len});
}

static json_t *logprob_fields(int top_tokens) {
    return json_pack("{s:[s],s:i}", "include", "message.output_text.logprobs", "top_logprobs",
                     top_tokens);
}

const struct api api_responses = {
    .name = "responses",
    .route = "/responses",
    .traits = GENERATES | HAS_ROLES | TAKES_ROW_FIELDS | TAKES_IMAGES | TAKES_SCHEMA |
              MAY_DROP_FIELDS | HAS_CLOSING_EVENT,
    .prompt_field = "input",
    .length_fields = {"max_output_tokens"},
    .prepare = prepare,
    .encode = encode,
    .decode = decode,
    .logprob_fields = logprob_fields,
    .shapes = &shapes,
    .schema_fields = schema_fields,
    .transcribe_calls = transcribe_calls,
};
