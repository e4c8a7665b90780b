/* OpenAI's completions: one text in, and no chat template. */
#include "api/openai.h"

static void add_prompt(const struct request *request, struct buf *body) {
    buf_add_text(body, "\"prompt\":\"");
    body_add_joined(request, "", body);
    buf_add_text(body, "\"");
}

static void encode(const struct api_template *template, const struct request *request,
                   struct buf *body) {
    openai_encode(template, request, add_prompt, body);
}

const struct api api_completions = {
    .name = "completions",
    .route = "/completions",
    .traits = GENERATES | TAKES_ROW_FIELDS | IS_PROBED,
    .prompt_field = "prompt",
    .length_fields = {"max_tokens", "max_completion_tokens"},
    .prepare = openai_prepare,
    .encode = encode,
    .decode = openai_decode,
};
