/* OpenAI's audio transcriptions: a form with one file in, and text out. OpenAI and llama.cpp stream
 * transcript.text events; vLLM and SGLang stream chunks like chat's. */
#include "api/openai.h"
#include "base/json.h"

#define BOUNDARY "llmdyno-form-6f1c0a9e4b7d2385"
#define FIELD_OPENING "--" BOUNDARY "\r\nContent-Disposition: form-data; name="

static void prepare(struct api_template *template, const struct api_paths *paths) {
    (void)paths;
    const struct api_choices *choices = &template->choices;
    json_t *fields = json_pack("{s:s*,s:o*}", "model", choices->model, "stream",
                               choices->stream ? json_true() : NULL);
    if (choices->stream && choices->fields & FIELD_INCLUDE_USAGE)
        json_object_set_new(fields, "stream_include_usage", json_true());
    if (choices->stream && choices->fields & FIELD_CONTINUOUS_USAGE)
        json_object_set_new(fields, "stream_continuous_usage_stats", json_true());
    template->fixed_fields = fields;
}

/* A list is one field for each of its items. */
static void add_field(const char *name, json_t *value, struct buf *form) {
    for (size_t i = 0; i < json_array_size(value); i++)
        add_field(name, json_array_get(value, i), form);
    if (json_is_array(value))
        return;
    buf_printf(form, FIELD_OPENING "\"%s\"\r\n\r\n", name);
    if (json_is_string(value))
        buf_add_text(form, json_string_value(value));
    else
        json_add_text(form, json_deep_copy(value), JSON_ENCODE_ANY | JSON_COMPACT);
    buf_add_text(form, "\r\n");
}

/* llama.cpp knows only max_tokens, and with ignore_eos but no limit it would fill its context. */
static void add_length(const char *name, int32_t tokens, struct buf *form) {
    buf_printf(form, FIELD_OPENING "\"%s\"\r\n\r\n%d\r\n", name, tokens);
    if (strcmp(name, "max_tokens") != 0)
        add_length("max_tokens", tokens, form);
}

static void encode(const struct api_template *template, const struct request *request,
                   struct body *body) {
    const char *name;
    json_t *value;
    json_object_foreach (template->fixed_fields, name, value)
        add_field(name, value, &body->text);
    if (request->max_tokens > 0)
        add_length(template->choices.length_field, request->max_tokens, &body->text);
    struct content_item item;
    for (struct message rest = request->messages[request->message_count - 1];
         message_take_item(request, &rest, &item);) {
        if (item.kind != PART_AUDIO)
            continue;
        struct span format = span_after(item.media_type, strlen("audio/"));
        buf_printf(&body->text,
                   FIELD_OPENING "\"file\"; filename=\"audio.%.*s\"\r\nContent-Type: %.*s\r\n\r\n",
                   (int)format.len, format.at, (int)item.media_type.len, item.media_type.at);
        body_add_message(body, request, &item.parts);
        body_add_text(body, "\r\n");
    }
    body_add_text(body, "--" BOUNDARY "--\r\n");
}

/* Usage is in chat's words or in OpenAI's newer ones. Usage by duration gives no tokens. */
static void read_usage(struct json_scan *scan, struct span key, struct event *event) {
    struct json_scan again = *scan;
    openai_read_member(scan, key, event);
    for (bool entered = json_scan_enter(&again, '{'); entered && json_scan_member(&again, &key);) {
        if (span_is(key, "input_tokens"))
            event_read_count(&again, &event->usage.input_tokens);
        else if (span_is(key, "output_tokens"))
            event_read_count(&again, &event->usage.output_tokens);
        else
            json_scan_skip(&again);
    }
}

static void read_member(struct json_scan *scan, struct span key, struct event *event) {
    struct span type;
    if (span_is(key, "delta")) {
        event_read_answer(scan, &event_only_choice(event)->delta);
    } else if (span_is(key, "text")) {
        event_read_answer(scan, &event_only_choice(event)->message);
    } else if (span_is(key, "usage")) {
        read_usage(scan, key, event);
    } else if (!span_is(key, "type")) {
        openai_read_member(scan, key, event);
    } else if (json_scan_string(scan, &type)) {
        event->is_error |= span_is(type, "error");
        if (span_is(type, "transcript.text.done")) {
            event_only_choice(event)->finish = FINISH_STOP;
            event->stream_end = STREAM_END_HERE;
        }
    }
}

/* vLLM cuts a long clip into stretches of 30 s, and gives each a finish reason. Only the closing
 * usage, or [DONE], shows that it got through them all. */
static bool decode(struct span json, struct event *event) {
    if (!event_read(json, event, read_member))
        return false;
    if (!event->choice_count && event->usage.output_tokens > 0)
        event->stream_end = STREAM_END_WITH_BODY;
    return true;
}

const struct api api_transcription = {
    .name = "transcription",
    .route = "/audio/transcriptions",
    .traits = GENERATES | FINISHES_IN_PARTS | TAKES_AUDIO | TAKES_ONLY_AUDIO,
    .content_type = "multipart/form-data; boundary=" BOUNDARY,
    .prompt_field = "file",
    .length_fields = {"max_completion_tokens"},
    .prepare = prepare,
    .encode = encode,
    .decode = decode,
};
