/* OpenAI's chat completions. */
#include "api/openai.h"

static void add_item(const struct request *request, const struct content_item *item,
                     struct body *body) {
    const char *closing = "";
    if (item->kind == PART_TEXT) {
        body_add_text(body, "{\"type\":\"text\",\"text\":\"");
        closing = "\"}";
    } else if (item->kind == PART_IMAGE) {
        body_add_text(body, "{\"type\":\"image_url\",\"image_url\":{\"url\":\"data:");
        body_add(body, item->media_type);
        body_add_text(body, ";base64,");
        closing = "\"}}";
    } else if (item->kind == PART_AUDIO) {
        body_add_string(body, "{\"type\":\"input_audio\",\"input_audio\":{\"format\":",
                        span_after(item->media_type, strlen("audio/")));
        body_add_text(body, ",\"data\":\"");
        closing = "\"}}";
    }
    body_add_message(body, request, &item->parts);
    body_add_text(body, closing);
}

static void add_content(const struct request *request, const struct message *message,
                        struct body *body) {
    if (message_is_text(request, message)) {
        body_add_text(body, "\"");
        body_add_message(body, request, message);
        body_add_text(body, "\"");
        return;
    }
    struct content_item item;
    const char *separator = "[";
    for (struct message rest = *message; message_take_item(request, &rest, &item);
         separator = ",") {
        body_add_text(body, separator);
        add_item(request, &item, body);
    }
    body_add_text(body, "]");
}

static void add_message(const struct request *request, const struct message *message,
                        struct body *body) {
    body_add_string(body, "{\"role\":", span_of(speaker_role(message->speaker)));
    body_add_text(body, ",\"content\":");
    add_content(request, message, body);
    for (size_t i = 0; i < message->call_count; i++) {
        const struct tool_call *call = &request->calls[message->first_call + i];
        body_add_string(body, i ? ",{\"id\":" : ",\"tool_calls\":[{\"id\":", call->id);
        body_add_string(body, ",\"type\":\"function\",\"function\":{\"name\":", call->name);
        body_add_string(body, ",\"arguments\":", call->arguments);
        body_add_text(body, i + 1 < message->call_count ? "}}" : "}}]");
    }
    if (message->call_id.len)
        body_add_string(body, ",\"tool_call_id\":", message->call_id);
    body_add(body, message->members);
    body_add_text(body, "}");
}

static void encode(const struct api_template *template, const struct request *request,
                   struct body *body) {
    body_begin(template, request, body);
    body_add_text(body, "\"messages\":[");
    for (size_t i = 0; i < request->message_count; i++) {
        body_add_text(body, i ? "," : "");
        add_message(request, &request->messages[i], body);
    }
    body_add_text(body, "]");
    body_end(template, request, body);
}

static json_t *schema_fields(json_t *schema) {
    return json_pack("{s:{s:s,s:{s:s,s:b,s:O}}}", "response_format", "type", "json_schema",
                     "json_schema", "name", SCHEMA_NAME, "strict", true, "schema", schema);
}

static json_t *logprob_fields(int top_tokens) {
    return json_pack("{s:b,s:i}", "logprobs", true, "top_logprobs", top_tokens);
}

const struct api api_chat = {
    .name = "chat",
    .route = "/chat/completions",
    .traits = GENERATES | HAS_ROLES | TAKES_ROW_FIELDS | IS_PROBED | TAKES_SCHEMA | TAKES_IMAGES |
              TAKES_AUDIO,
    .prompt_field = "messages",
    .length_fields = {"max_tokens", "max_completion_tokens"},
    .prepare = openai_prepare,
    .encode = encode,
    .decode = openai_decode,
    .logprob_fields = logprob_fields,
    .schema_fields = schema_fields,
};
