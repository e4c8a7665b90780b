/* A result of SGLang's bench_serving. Its ITL shares a chunk's gap among the chunk's tokens, so its
 * figures are never compared with vLLM's. */
#include <math.h>

#include "base/json.h"
#include "compat/serving_result.h"

static json_t *workload_of(const json_t *result) {
    return OBJECT_OF({"client", json_string("SGLang")},
                     {"model", json_incref((json_t *)json_at(result, "server_info.model_path"))},
                     {"backend", json_incref(json_object_get(result, "backend"))});
}

/* One file often has several data sets and lengths. It does not say how many requests were sent.
 * With the count of successes in the label, a run that lost some is not taken for the baseline's
 * point. */
static void add_label(const json_t *result, struct buf *label) {
    double input = json_number_at(result, "random_input_len"),
           output = json_number_at(result, "random_output_len");
    const char *dataset = json_text_or(result, "dataset_name", "unknown");
    buf_add_text(label, " ");
    text_add_clean(label, span_of(dataset), 40);
    /* Older clients write these settings whatever the data set. */
    if (span_starts(span_of(dataset), "random") && !isnan(input + output))
        buf_printf(label, "=%.0f:%.0f ratio=%g", input, output,
                   json_number_at(result, "random_range_ratio"));
    buf_printf(label, " completed=%.0f", json_number_at(result, "completed"));
}

/* Only --output-details records failures. */
static bool check(json_t *one_case, const json_t *result, struct error *err) {
    double completed = json_number_at(result, "completed");
    size_t sent = json_array_size(json_at(result, "errors"));
    if (!(completed >= 0))
        return fail(err, "a result needs the number completed");
    if (completed < (double)sent)
        case_set_invalid(one_case, "only %.0f of its %zu requests completed", completed, sent);
    return true;
}

const struct serving_client sglang_client = {BY_SGLANG, "e2e_latency_ms", workload_of, add_label,
                                             check};
