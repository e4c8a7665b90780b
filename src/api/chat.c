/* OpenAI's chat completions. */
#include "api/openai.h"

static void encode(const struct api_template *template, const struct request *request,
                   struct buf *body) {
    body_begin(template, request, body);
    buf_add_text(body, "\"messages\":[");
    for (size_t i = 0; i < request->message_count; i++) {
        buf_add_text(body, i ? ",{\"role\":\"" : "{\"role\":\"");
        buf_add_text(body, speaker_role(request->messages[i].speaker));
        buf_add_text(body, "\",\"content\":\"");
        request_write_message(request, &request->messages[i], body);
        buf_add_text(body, "\"}");
    }
    buf_add_text(body, "]");
    body_end(template, request, body);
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
