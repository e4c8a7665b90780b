/* OpenAI's chat completions. */
#include "api/openai.h"

static void add_messages(const struct request *request, struct buf *body) {
    buf_add_text(body, "\"messages\":[");
    for (size_t i = 0; i < request->message_count; i++) {
        buf_add_text(body, i ? ",{\"role\":\"" : "{\"role\":\"");
        buf_add_text(body, speaker_role(request->messages[i].speaker));
        buf_add_text(body, "\",\"content\":\"");
        request_write_message(request, &request->messages[i], body);
        buf_add_text(body, "\"}");
    }
    buf_add_text(body, "]");
}

static void encode(const struct api_template *template, const struct request *request,
                   struct buf *body) {
    openai_encode(template, request, add_messages, body);
}

const struct api api_chat = {
    .name = "chat",
    .route = "/chat/completions",
    .traits = GENERATES | HAS_ROLES | TAKES_ROW_FIELDS | IS_PROBED,
    .prompt_field = "messages",
    .length_fields = {"max_tokens", "max_completion_tokens"},
    .prepare = openai_prepare,
    .encode = encode,
    .decode = openai_decode,
};
