/* OpenAI's completions: one text in, and no chat template. */
#include "api/openai.h"

static json_t *logprob_fields(int top_tokens) { return json_pack("{s:i}", "logprobs", top_tokens); }

const struct api api_completions = {
    .name = "completions",
    .route = "/completions",
    .traits = GENERATES | TAKES_ROW_FIELDS | IS_PROBED,
    .prompt_field = "prompt",
    .length_fields = {"max_tokens", "max_completion_tokens"},
    .prepare = openai_prepare,
    .encode = encode_as_one_text,
    .decode = openai_decode,
    .logprob_fields = logprob_fields,
};
