/* A result of `vllm bench serve`, or of InferenceX's fork of it. */
#include <math.h>

#include "base/json.h"
#include "compat/serving_result.h"

static json_t *copy_of(const json_t *result, const char *key) {
    return json_incref(json_object_get(result, key));
}

/* InferenceX's client is an old fork, and draws other lengths from the same flags. */
static json_t *workload_of(const json_t *result) {
    const char *client =
        json_text_or(result, "client", json_at(result, "best_of") ? "InferenceX" : "vLLM");
    return OBJECT_OF({"client", json_string(client)}, {"model", copy_of(result, "model_id")},
                     {"backend", copy_of(result, "backend")},
                     {"burstiness", copy_of(result, "burstiness")},
                     {"ramp_up_strategy", copy_of(result, "ramp_up_strategy")});
}

static void add_label(const json_t *result, struct buf *label) {
    if (json_at(result, "ramp_up_strategy"))
        buf_printf(label, " ramp=%g-%g", json_number_at(result, "ramp_up_start_rps"),
                   json_number_at(result, "ramp_up_end_rps"));
    buf_printf(label, " prompts=%.0f", json_number_at(result, "num_prompts"));
}

/* num_prompts is only what was asked for: a batch holds several, a file may have fewer, and -1
 * stands for all. So it is the last resort, for clients too old to count failures. */
static bool check(json_t *one_case, const json_t *result, struct error *err) {
    double completed = json_number_at(result, "completed"),
           failures = json_number_at(result, "failed"),
           prompts = json_number_at(result, "num_prompts");
    if (!(completed >= 0) || !(prompts >= -1))
        return fail(err, "a result needs the numbers completed and num_prompts");
    double done = fmax(completed, json_number_at(result, "total_input_sequences"));
    if (failures > 0)
        case_set_invalid(one_case, "only %.0f of its %.0f requests completed", completed,
                         completed + failures);
    else if (isnan(failures) && done < prompts)
        case_set_invalid(one_case, "only %.0f of its %.0f requests completed", done, prompts);
    if (json_is_true(json_at(result, "invalid")))
        case_set_invalid(one_case, "llmdyno found it invalid");
    return true;
}

const struct serving_client vllm_client = {BY_VLLM, "e2el_ms", workload_of, add_label, check};
