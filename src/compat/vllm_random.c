/* The data sets that vLLM makes up. */
#include <inttypes.h>
#include <math.h>

#include "base/json.h"
#include "compat/vllm_translation.h"

/* vLLM's lengths count only the text, to which a chat server then adds its template. */
static void add_template_rule(struct vllm_flags *flags) {
    if (api_has(flags->api, HAS_ROLES))
        ADD(flags, "--template-on-top");
}

/* --num-prompts counts the texts, and not the requests that hold them. */
static bool add_batches(struct vllm_flags *flags, struct error *err) {
    if (flags->batch_size == 1)
        return true;
    if (!api_has(flags->api, TAKES_INPUTS))
        return fail(err, "--random-batch-size is for embeddings and reranking; leave it out");
    flags->inputs = flags->batch_size < flags->prompts ? flags->batch_size : flags->prompts;
    flags->requests = (flags->prompts - 1) / flags->inputs + 1;
    ADD(flags, "--inputs=%" PRId64, flags->inputs);
    if (flags->prompts % flags->inputs)
        NOTE(flags,
             "the last request has %" PRId64 " texts like the rest, where vLLM's has %" PRId64,
             flags->inputs, flags->prompts % flags->inputs);
    return true;
}

/* --random-range-ratio is one number, or an object with one for "input" and one for "output". */
static bool read_ratio(const struct vllm_flags *flags, const char *side, double *ratio,
                       struct error *err) {
    bool is_inferencex = vllm_flags_follow_inferencex(flags);
    const char *text = vllm_given(flags, "random-range-ratio", is_inferencex ? "1" : "0");
    json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
    char *end = "";
    if (json_is_object(json))
        *ratio = json_number_at(json, side);
    else
        *ratio = json_is_number(json) ? json_number_value(json) : strtod(text, &end);
    json_decref(json);
    if (is_inferencex)
        return (!*end && *ratio >= 0 && *ratio <= 1) ||
               fail(err, "--random-range-ratio must be from 0 to 1");
    return (!*end && *ratio >= 0 && *ratio < 1) ||
           fail(err, "--random-range-ratio must be from 0 to below 1, as for vLLM; for "
                     "InferenceX's meaning, where 1 is a fixed length, add --dialect inferencex");
}

struct bounds {
    double low, high;
};

static struct bounds bounds_of(const struct vllm_flags *flags, int64_t tokens, double ratio,
                               int64_t prefix_tokens) {
    bool is_inferencex = vllm_flags_follow_inferencex(flags);
    double low = fmax(1, floor((double)tokens * (is_inferencex ? ratio : 1 - ratio)));
    double high = ceil((double)tokens * (is_inferencex ? 1 : 1 + ratio));
    return (struct bounds){low + (double)prefix_tokens, high + (double)prefix_tokens};
}

bool vllm_add_random(struct vllm_flags *flags, struct error *err) {
    double input_ratio, output_ratio;
    if (!read_ratio(flags, "input", &input_ratio, err) ||
        !read_ratio(flags, "output", &output_ratio, err))
        return false;
    struct bounds input =
        bounds_of(flags, flags->input_tokens ? flags->input_tokens : flags->random_input_tokens,
                  input_ratio, flags->prefix_tokens);
    struct bounds output =
        bounds_of(flags, flags->output_tokens ? flags->output_tokens : flags->random_output_tokens,
                  output_ratio, 0);
    add_template_rule(flags);
    ADD(flags, "--input-tokens=%.0f-%.0f", input.low, input.high);
    if (api_has(flags->api, GENERATES))
        ADD(flags, "--output-tokens=%.0f-%.0f", output.low, output.high);
    if (flags->prefix_tokens)
        ADD(flags, "--shared-prefix=%" PRId64, flags->prefix_tokens);
    const char *reading =
        flags->range_ratio
            ? "vLLM reads the range ratio; for InferenceX's meaning, add --dialect inferencex"
            : "in vLLM";
    if (vllm_flags_follow_inferencex(flags))
        reading = "InferenceX reads the range ratio";
    if (api_has(flags->api, GENERATES) && input.low == input.high && output.low == output.high)
        NOTE(flags, "prompts have %.0f tokens and replies %.0f", input.low, output.low);
    else if (api_has(flags->api, GENERATES))
        NOTE(flags, "prompts have %.0f to %.0f tokens and replies %.0f to %.0f, as %s", input.low,
             input.high, output.low, output.high, reading);
    else if (input.low == input.high)
        NOTE(flags, "texts have %.0f tokens", input.low);
    else
        NOTE(flags, "texts have %.0f to %.0f tokens, as %s", input.low, input.high, reading);
    return add_batches(flags, err);
}

/* The length is that of a pair: a query that every request shares, which is half of it, and a
 * document. Our own query is short, so a shared prefix on each document makes up the rest. */
bool vllm_add_random_rerank(struct vllm_flags *flags, struct error *err) {
    double ratio;
    if (!read_ratio(flags, "input", &ratio, err))
        return false;
    int64_t pair_tokens = flags->input_tokens ? flags->input_tokens : flags->random_input_tokens,
            query_tokens = pair_tokens / 2;
    struct bounds pair = bounds_of(flags, pair_tokens - query_tokens, ratio, query_tokens);
    ADD(flags, "--input-tokens=%.0f-%.0f", pair.low, pair.high);
    ADD(flags, "--shared-prefix=%" PRId64, query_tokens);
    NOTE(flags,
         "each query and document have %.0f to %.0f tokens together, of which the first %" PRId64
         " are always the same",
         pair.low, pair.high, query_tokens);
    return add_batches(flags, err);
}

bool vllm_add_prefix_repetition(struct vllm_flags *flags, struct error *err) {
    (void)err;
    add_template_rule(flags);
    ADD(flags, "--lengths=%" PRId64 ":%" PRId64,
        flags->repeated_prefix_tokens + flags->repeated_suffix_tokens,
        flags->output_tokens ? flags->output_tokens : flags->repeated_output_tokens);
    ADD(flags, "--shared-prefix=%" PRId64, flags->repeated_prefix_tokens);
    ADD(flags, "--prefix-groups=%" PRId64, flags->repeated_prefixes);
    return true;
}
