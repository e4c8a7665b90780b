#include "api/translation.h"

#include "base/json.h"
#include "workload/columns.h"
#include "workload/record.h"

/* Scans values or members that have commas between them, and no brackets around them. */
static bool next_in_run(struct json_scan *scan) {
    if (json_scan_peek(scan) == ',')
        scan->at++;
    return json_scan_peek(scan);
}

static bool next_member_in_run(struct json_scan *scan, struct span *key, struct span *value) {
    if (!next_in_run(scan) || !json_scan_string(scan, key) || json_scan_peek(scan) != ':')
        return false;
    scan->at++;
    *value = json_scan_raw(scan);
    return true;
}

bool body_add_member_of(struct body *body, const char *opening, struct span object,
                        const char *key) {
    struct span value = json_member_among(object, key);
    if (value.len) {
        body_add_text(body, opening);
        body_add(body, value);
    }
    return value.len;
}

void image_add_data(const struct image *image, struct body *body) {
    if (image->request)
        body_add_message(body, image->request, &image->parts);
    else
        body_add(body, image->data);
}

static struct image image_of(struct span part) {
    static const char scheme[] = "data:", encoding[] = ";base64,";
    struct span source = json_member_among(part, "image_url");
    struct span url =
        span_starts(source, "{") ? json_text_among(source, "url") : json_unquoted(source);
    struct image image = {.url = url, .detail = json_text_among(source, "detail")};
    const char *end =
        span_starts(url, scheme) ? memmem(url.at, url.len, encoding, strlen(encoding)) : NULL;
    if (end) {
        size_t len = (size_t)(end - url.at);
        image.media_type = span_after((struct span){url.at, len}, strlen(scheme));
        image.data = span_after(url, len + strlen(encoding));
        image.url.len = 0;
    }
    return image;
}

static void begin_element(const char **separator, struct body *body) {
    body_add_text(body, *separator);
    *separator = ",";
}

static void begin_text(const char *type, struct body *body) {
    buf_printf(&body->text, "{\"type\":\"%s\",\"text\":\"", type);
}

static void add_recorded_part(const struct shapes *shapes, const char *text_type, struct span part,
                              struct body *body) {
    struct span type = json_text_among(part, "type");
    bool is_string = span_starts(part, "\"");
    if (span_is_among(type, shapes->own_parts)) {
        body_add(body, part);
    } else if (is_string || span_is_among(type, "text input_text output_text")) {
        begin_text(text_type, body);
        body_add(body, is_string ? json_unquoted(part) : json_text_among(part, "text"));
        body_add_text(body, "\"}");
    } else if (span_is_among(type, "image_url input_image")) {
        struct image image = image_of(part);
        shapes->add_image(&image, body);
    } else {
        body_refuse(body, "content of the type ", type.len ? type : span_of("(none)"));
    }
}

void translate_parts(const struct shapes *shapes, const struct request *request,
                     const struct message *message, const char **separator, struct body *body) {
    const char *text_type =
        message->speaker == SPEAKER_MODEL ? shapes->reply_type : shapes->text_type;
    struct content_item item;
    for (struct message rest = *message; message_take_item(request, &rest, &item);) {
        if (item.kind == PART_CONTENT) {
            for (struct json_scan scan = json_scan_of(request->parts[item.parts.first_part].bytes);
                 next_in_run(&scan);) {
                begin_element(separator, body);
                add_recorded_part(shapes, text_type, json_scan_raw(&scan), body);
            }
        } else if (item.kind == PART_IMAGE) {
            begin_element(separator, body);
            shapes->add_image(&(struct image){.media_type = item.media_type,
                                              .request = request,
                                              .parts = item.parts},
                              body);
        } else if (item.kind != PART_TEXT) {
            body_refuse(body, "content of the type ", item.media_type);
        } else if (!message_is_empty(request, &item.parts)) {
            begin_element(separator, body);
            begin_text(text_type, body);
            body_add_message(body, request, &item.parts);
            body_add_text(body, "\"}");
        }
    }
}

void translate_content(const struct shapes *shapes, const struct request *request,
                       const struct message *message, struct body *body) {
    bool is_text = message_is_text(request, message);
    body_add_text(body, is_text ? "\"" : "[");
    if (is_text)
        body_add_message(body, request, message);
    else
        translate_parts(shapes, request, message, &(const char *){""}, body);
    body_add_text(body, is_text ? "\"" : "]");
}

bool translate_members(const struct message *message, struct span *text, struct body *body) {
    struct json_scan scan = json_scan_of(message->members.len ? message->members : span_of(""));
    *text = span_of("");
    for (struct span key, value; next_member_in_run(&scan, &key, &value);) {
        /* A result's name only repeats that of its call. */
        if (column_is_empty(value) || span_is_among(key, "role content tool_calls tool_call_id") ||
            (span_is(key, "name") && message->speaker == SPEAKER_TOOL))
            continue;
        if (span_is_among(key, "reasoning_content reasoning") && span_starts(value, "\"") &&
            message->speaker == SPEAKER_MODEL)
            *text = json_unquoted(value);
        else if (span_is_among(key, "function_call audio prefix images image"))
            body_refuse(body, "a message's ", key);
        else if (body->ignored)
            columns_note_ignored(body->ignored, key);
    }
    return text->len;
}

bool translate_tools(struct span tools, void (*add_function)(struct span json, struct body *body),
                     bool takes_flat, struct body *body) {
    struct json_scan scan = json_scan_of(tools);
    if (!json_scan_enter(&scan, '['))
        return false;
    body_add_text(body, "[");
    for (const char *separator = ""; json_scan_element(&scan);) {
        struct span tool = json_scan_raw(&scan), function = json_member_among(tool, "function");
        if (!function.len && takes_flat && span_is(json_text_among(tool, "type"), "function"))
            function = tool;
        begin_element(&separator, body);
        if (json_member_among(tool, "custom").len)
            return false;
        if (!function.len)
            body_add(body, tool);
        else if (json_member_among(function, "name").len)
            add_function(function, body);
        else
            return false;
    }
    body_add_text(body, "]");
    return true;
}

static const struct field_rule *rule_for(const struct field_rule *rule, struct span key) {
    while (rule->name && !span_is(key, rule->name))
        rule++;
    return rule->name ? rule : NULL;
}

/* Only chat can ask for these. */
static const struct field_rule chat_only[] = {{"n", .idle = "1"},
                                              {"n_cmpl", .idle = "1"},
                                              {"best_of", .idle = "1"},
                                              {"echo", .idle = "false"},
                                              {.name = "suffix"},
                                              {"logprobs", .idle = "false"},
                                              {.name = "prediction"},
                                              {.name = "verbosity"},
                                              {.name = "functions"},
                                              {.name = "function_call"},
                                              {"continue_final_message", .idle = "false"},
                                              {0}};

static bool has_field(struct span fields, const char *name) {
    struct json_scan scan = json_scan_of(fields);
    for (struct span key, value; next_member_in_run(&scan, &key, &value);)
        if (span_is(key, name))
            return true;
    return false;
}

void translate_fields(const struct api_template *template, struct span fields, struct body *body) {
    struct json_scan scan = json_scan_of(fields.len ? fields : span_of(""));
    for (struct span key, value; next_member_in_run(&scan, &key, &value);) {
        const struct field_rule *rule = rule_for(template->choices.api->shapes->fields, key);
        rule = rule ? rule : rule_for(chat_only, key);
        if (rule && rule->idle && span_is(value, rule->idle))
            continue;
        struct span name = rule && rule->key ? span_of(rule->key) : key;
        buf_printf(&body->text, ",\"%.*s\":", (int)name.len, name.at);
        if (!rule)
            body_add(body, value);
        else if (!rule->add_value || !rule->add_value(value, body) ||
                 json_member_named(template->fixed_fields, name) ||
                 (rule->key && has_field(fields, rule->key)))
            body_refuse(body, "the field ", key);
    }
}

static void read_calls(struct span calls, struct request *request, struct body *body) {
    struct json_scan scan = json_scan_of(calls);
    for (bool entered = calls.len && json_scan_enter(&scan, '[');
         entered && json_scan_element(&scan);) {
        struct span call = json_scan_raw(&scan), function = json_member_among(call, "function");
        struct span arguments = json_member_among(function, "arguments");
        struct tool_call made = {json_text_among(call, "id"), json_text_among(function, "name"),
                                 arguments.len ? json_unquoted(arguments) : span_of("{}")};
        if (!made.id.len || !made.name.len || (arguments.len && arguments.at[0] != '"'))
            body_refuse(body, "a tool call without an id, a name and arguments in a string",
                        span_of(""));
        request_add_call(request, made);
    }
}

static struct span inside_brackets(struct span json) {
    return span_trim((struct span){json.at + 1, json.len - 2});
}

static void read_message(struct span json, struct request *request, struct body *body) {
    struct span role = json_text_among(json, "role"), content = json_member_among(json, "content");
    enum speaker speaker = span_is(role, "tool") ? SPEAKER_TOOL : record_speaker_named(role);
    if (speaker == SPEAKER_OTHER) {
        body_refuse(body, "a message with the role ", role.len ? role : span_of("(none)"));
        return;
    }
    request_add_message(request, speaker);
    if (span_starts(content, "\""))
        request_add_text(request, json_unquoted(content));
    else if (content.len)
        request_add_part(request,
                         (struct part){PART_CONTENT, .bytes = span_starts(content, "[")
                                                                  ? inside_brackets(content)
                                                                  : content});
    read_calls(json_member_among(json, "tool_calls"), request, body);
    struct message *message = &request->messages[request->message_count - 1];
    message->call_id = json_text_among(json, "tool_call_id");
    message->members = inside_brackets(json);
    if (speaker == SPEAKER_TOOL && !message->call_id.len)
        body_refuse(body, "a tool's result without a tool_call_id", span_of(""));
}

/* The salt lies inside the row's JSON, so that is written out first and then read again. */
void translate_row(const struct api_template *template, const struct request *request,
                   struct body *body) {
    struct buf row = {0};
    struct body made = {.ignored = body->ignored};
    struct request read = {.session = request->session,
                           .max_tokens = request->max_tokens,
                           .fields = request->fields,
                           .traits = request->traits};
    request_write_message(request, request->messages, &row);
    struct json_scan scan = json_scan_of(buf_span(&row));
    struct span key, messages = span_of("");
    next_member_in_run(&scan, &key, &messages);
    scan = json_scan_of(messages);
    for (bool entered = json_scan_enter(&scan, '['); entered && json_scan_element(&scan);)
        read_message(json_scan_raw(&scan), &read, &made);
    template->choices.api->encode(template, &read, &made);
    body_read(&made, &(struct body_cursor){0}, SIZE_MAX, &body->text);
    if (made.refused.len)
        body_refuse(body, "", buf_span(&made.refused));
    body_fini(&made);
    request_fini(&read);
    buf_fini(&row);
}
