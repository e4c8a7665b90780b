/* One message in JSON: OpenAI's, Anthropic's, ShareGPT's or OpenTelemetry's. */
#include <stdlib.h>

#include "base/json.h"
#include "workload/dialogue.h"

/* Mistral's templates take only nine letters or digits. The word differs from that of the ids that
 * live calls are given, since both may be in one prompt. */
#define INVENTED_CALL_ID "tool%05u"

struct draft {
    struct dialogue *dialogue;
    struct script_reader *reader;
    struct error *err;
    enum speaker speaker;
    struct span call_id;
    struct buf text;  /* every text, joined */
    struct buf parts; /* the same and any media, as OpenAI's parts */
    struct buf members;
    size_t part_count;
    bool has_media, has_results;
    struct tool_call *calls;
    size_t call_count;
    struct text_store made; /* what the calls have that the file does not */
};

/* A string's inside as it is, and any other value as the text of its JSON. */
static struct span as_text(struct draft *draft, struct span value) {
    if (span_starts(value, "\""))
        return json_unquoted(value);
    struct buf compact = {0}, text = {0};
    json_add_compact(&compact, value);
    for (size_t i = 0; i < compact.len; i++) {
        buf_add_text(&text, compact.at[i] == '"' || compact.at[i] == '\\' ? "\\" : "");
        buf_add(&text, (struct span){compact.at + i, 1});
    }
    buf_fini(&compact);
    return (struct span){text_store_keep(&draft->made, buf_text(&text)), text.len};
}

static struct buf *next_part(struct draft *draft) {
    buf_add_text(&draft->parts, draft->part_count++ ? "," : "");
    return &draft->parts;
}

static void add_text(struct draft *draft, struct span text) {
    record_add_paragraph(&draft->text, text);
    if (text.len)
        buf_printf(next_part(draft), "{\"type\":\"text\",\"text\":\"%.*s\"}", (int)text.len,
                   text.at);
}

static bool add_call(struct draft *draft, struct span json) {
    struct span inner = json_member_among(json, "function");
    inner = span_starts(inner, "{") ? inner : json;
    struct span arguments = json_member_among(inner, "arguments input parameters args");
    struct tool_call call = {.id = as_text(draft, json_member_among(json, "id call_id")),
                             .name = as_text(draft, json_member_among(inner, "name")),
                             .arguments =
                                 arguments.len ? as_text(draft, arguments) : span_of("{}")};
    if (!call.id.len)
        call.id = span_of(text_store_keep(
            &draft->made, format_text(INVENTED_CALL_ID, ++draft->dialogue->invented_ids)));
    APPEND(draft->calls, draft->call_count) = call;
    return call.name.len || fail(draft->err, "a tool call has no name; mend or remove it");
}

/* `json` is a list, or else one such value. */
static bool add_each(struct draft *draft, struct span json,
                     bool (*add)(struct draft *draft, struct span json)) {
    struct json_scan scan = json_scan_of(json);
    if (json_scan_peek(&scan) != '[')
        return !json.len || span_is(json, "null") || add(draft, json);
    for (json_scan_enter(&scan, '['); json_scan_element(&scan);)
        if (!add(draft, json_scan_raw(&scan)))
            return false;
    return true;
}

/* LLaMA-Factory, and tables, hold the calls as JSON in a string. */
static bool add_calls(struct draft *draft, struct span json) {
    if (!span_starts(json, "\""))
        return add_each(draft, json, add_call);
    json_t *string = json_loadb(json.at, json.len, JSON_DECODE_ANY, NULL);
    const char *text = json_is_string(string) ? json_string_value(string) : "?";
    json = span_trim(span_of(text_store_keep(&draft->made, copy_text(text))));
    json_decref(string);
    struct json_scan scan = json_scan_of(json);
    json_scan_skip(&scan);
    return json.len && !json_scan_finished(&scan)
               ? fail(draft->err, "a function call is not JSON; mend or remove it")
               : add_each(draft, json, add_call);
}

static bool add_content(struct draft *draft, struct span json);

/* A result with no id answers the next call. With no call to answer, it is the user's text. */
static void find_call(struct draft *draft) {
    struct dialogue *dialogue = draft->dialogue;
    const struct scripts *scripts = draft->reader->builder.scripts;
    bool has_call = dialogue->next_call < dialogue->end_call;
    if (!draft->call_id.len && has_call) {
        char *id = span_copy(scripts_text(scripts, scripts->calls[dialogue->next_call].id));
        draft->call_id = span_of(text_store_keep(&draft->made, id));
    }
    dialogue->next_call += has_call;
    draft->speaker = draft->call_id.len ? SPEAKER_TOOL : SPEAKER_USER;
}

static bool keep(struct draft *draft) {
    struct dialogue *dialogue = draft->dialogue;
    struct script_builder *builder = &draft->reader->builder;
    bool is_blank = !span_trim(buf_span(&draft->text)).len && !draft->has_media;
    if (is_blank && draft->has_results && !draft->call_count)
        return true;
    if (draft->speaker == SPEAKER_TOOL)
        find_call(draft);
    if (draft->call_count && draft->speaker != SPEAKER_MODEL)
        return fail(draft->err, "only the assistant's message may have tool calls; mend its role");
    if (is_blank && draft->speaker != SPEAKER_MODEL && draft->speaker != SPEAKER_TOOL)
        return true;
    struct recorded_message recorded = {.members = buf_span(&draft->members),
                                        .call_id = draft->speaker == SPEAKER_TOOL ? draft->call_id
                                                                                  : span_of(""),
                                        .calls = draft->calls,
                                        .call_count = draft->call_count};
    if (draft->has_media || (draft->part_count > 1 && draft->speaker == SPEAKER_USER))
        recorded.parts = buf_span(&draft->parts);
    else
        recorded.text = buf_span(&draft->text);
    struct said said = {draft->speaker, .step = NO_STEP};
    if (!script_keep_message(builder, &recorded, &said.message, draft->err))
        return false;
    APPEND(dialogue->items, dialogue->count) = said;
    if (said.speaker == SPEAKER_MODEL) {
        dialogue->next_call = builder->scripts->messages[said.message - 1].first_call;
        dialogue->end_call = dialogue->next_call + (uint32_t)draft->call_count;
    }
    return true;
}

static void draft_fini(struct draft *draft) {
    buf_fini(&draft->text);
    buf_fini(&draft->parts);
    buf_fini(&draft->members);
    free(draft->calls);
    text_store_fini(&draft->made);
}

/* Whether a tool's result is content, and not just data. */
static bool is_content(struct span json) {
    struct json_scan scan = json_scan_of(json);
    return span_starts(json, "\"") ||
           (json_scan_enter(&scan, '[') && json_scan_element(&scan) &&
            span_is_among(json_text_among(json_scan_raw(&scan), "type"), "text image image_url"));
}

static bool add_result_content(struct draft *draft, struct span json) {
    if (is_content(json))
        return add_content(draft, json);
    add_text(draft, span_is(json, "null") ? span_of("") : as_text(draft, json));
    return true;
}

static bool add_result(struct draft *outer, struct span json) {
    struct draft draft = {outer->dialogue, outer->reader, outer->err, .speaker = SPEAKER_TOOL};
    draft.call_id = as_text(&draft, json_member_among(json, "tool_use_id tool_call_id call_id id"));
    outer->has_results = true;
    if (span_is(json_member_among(json, "is_error"), "true"))
        script_ignore(outer->reader, span_of("is_error"));
    bool ok =
        add_result_content(&draft, json_member_among(json, "content response result output")) &&
        keep(&draft);
    draft_fini(&draft);
    return ok;
}

/* Anthropic's images and OpenTelemetry's become OpenAI's. Any other part goes as it is. */
static void add_media(struct draft *draft, struct span part, struct span type) {
    struct span source = span_is(type, "image") ? json_member_among(part, "source") : part;
    bool is_image = span_is(type, "image") || span_is(json_text_among(part, "modality"), "image");
    struct span url = is_image ? json_member_among(source, "url uri") : span_of(""),
                data = is_image ? json_member_among(source, "data content") : span_of(""),
                kind = as_text(draft, json_member_among(source, "media_type mime_type"));
    struct buf *out = next_part(draft);
    draft->has_media = true;
    if (span_starts(url, "\""))
        buf_printf(out, "{\"type\":\"image_url\",\"image_url\":{\"url\":%.*s}}", (int)url.len,
                   url.at);
    else if (span_starts(data, "\""))
        buf_printf(out, "{\"type\":\"image_url\",\"image_url\":{\"url\":\"data:%.*s;base64,%.*s}}",
                   (int)kind.len, kind.at, (int)data.len - 1, data.at + 1);
    else
        buf_add(out, part);
}

static bool add_part(struct draft *draft, struct span part) {
    if (!span_starts(part, "{")) {
        add_text(draft, as_text(draft, part));
        return true;
    }
    struct span type = json_text_among(part, "type");
    if (json_member_among(part, "cache_control").len)
        script_ignore(draft->reader, span_of("cache_control"));
    /* LLaMA-Factory's newer files keep each part's content there. */
    struct span value = json_member_among(part, "value");
    if (span_is_among(type, "tool_use tool_call function_call"))
        return value.len ? add_calls(draft, value) : add_call(draft, part);
    if (span_is_among(type, "tool_result tool_call_response function_call_output"))
        return add_result(draft, part);
    struct span text = json_member_among(part, "text content value");
    if (span_is_among(type, "thinking redacted_thinking reasoning"))
        script_ignore(draft->reader, type);
    else if (span_is_among(type, "text input_text output_text") || (!type.len && text.len))
        add_text(draft, as_text(draft, text));
    else if (value.len)
        return fail(draft->err,
                    "a part of type \"%.*s\" has a \"value\", which servers do not read; write it "
                    "as one of OpenAI's content parts, or remove it",
                    type.len < 40 ? (int)type.len : 40, type.at);
    else
        add_media(draft, part, type);
    return true;
}

static bool add_content(struct draft *draft, struct span json) {
    return add_each(draft, json, add_part);
}

static bool add_member(struct draft *draft, struct span key, struct span value, bool is_call) {
    if (span_is(key, "content") || span_is(key, "value")) {
        if (draft->speaker == SPEAKER_TOOL && !span_starts(value, "["))
            return add_result_content(draft, value);
        return is_call ? add_calls(draft, value) : add_content(draft, value);
    }
    if (span_is(key, "role") || span_is(key, "from") || column_is_empty(value))
        return true;
    if (span_is(key, "parts"))
        return add_content(draft, value);
    if (span_is_among(key, "tool_calls function_call"))
        return add_calls(draft, value);
    if (span_is(key, "tool_results"))
        return add_each(draft, value, add_result);
    if (span_is_among(key, "image images audio video"))
        return columns_refuse_media(key, draft->err);
    if (span_is(key, "tool_call_id"))
        draft->call_id = as_text(draft, value);
    else if (span_is_among(key, "name reasoning_content reasoning prefix"))
        buf_printf(&draft->members, ",\"%.*s\":%.*s", (int)key.len, key.at, (int)value.len,
                   value.at);
    else
        script_ignore(draft->reader, key);
    return true;
}

bool dialogue_add_json(struct dialogue *dialogue, struct script_reader *reader, struct span json,
                       enum speaker speaker, struct error *err) {
    struct span role = json_text_among(json, "role from"), key;
    bool is_call = span_is_among(role, "function_call tool_call");
    if (span_is_among(role, "tool function observation function_response tool_response ipython"))
        speaker = SPEAKER_TOOL;
    else if (role.len)
        speaker = is_call || span_is_like(role, "ai") ? SPEAKER_MODEL : record_speaker_named(role);
    if (!span_starts(json, "{") || (!role.len && speaker == SPEAKER_OTHER))
        return fail(err, "each message must be an object with a role and a content");
    if (speaker == SPEAKER_OTHER)
        return fail(err, "a message has the role \"%.*s\"; make it system, user, assistant or tool",
                    role.len < 40 ? (int)role.len : 40, role.at);
    struct draft draft = {dialogue, reader, err, .speaker = speaker};
    struct json_scan scan = json_scan_of(json);
    bool ok = json_scan_enter(&scan, '{');
    while (ok && json_scan_member(&scan, &key)) {
        key = key.at == scan.key ? span_of(text_store_keep(&draft.made, span_copy(key))) : key;
        ok = add_member(&draft, key, json_scan_raw(&scan), is_call);
    }
    ok = ok && keep(&draft);
    draft_fini(&draft);
    return ok;
}
