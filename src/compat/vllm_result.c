#include "compat/vllm_result.h"

#include <math.h>
#include <stdio.h>

#include "base/json.h"
#include "base/text.h"

bool vllm_result_is(const json_t *root) {
    return json_at(root, "completed") && json_at(root, "request_throughput");
}

static json_t *copy_of(const json_t *result, const char *key) {
    return json_incref(json_object_get(result, key));
}

/* InferenceX's client is an old fork, and draws other lengths from the same flags. */
static json_t *workload_of(const json_t *result) {
    const char *client =
        json_text_or(result, "client", json_at(result, "best_of") ? "InferenceX" : "vLLM");
    return OBJECT_OF({"client", json_string(client)}, {"model", copy_of(result, "model_id")},
                     {"backend", copy_of(result, "backend")},
                     {"burstiness", copy_of(result, "burstiness")});
}

static char *label_of(const json_t *result) {
    double rate = json_number_at(result, "request_rate"),
           cap = json_number_at(result, "max_concurrency");
    struct buf label = {0};
    buf_printf(&label, "rate=%.10g", isnan(rate) ? INFINITY : rate);
    if (!isnan(cap))
        buf_printf(&label, " concurrency=%.0f", cap);
    buf_printf(&label, " prompts=%.0f", json_number_at(result, "num_prompts"));
    return buf_text(&label);
}

/* vLLM's key for a metric. "" if it has none. */
static struct short_text key_of(const struct figure_column *metric) {
    struct short_text key = {""};
    if (metric->figure == FIGURE_OUTPUT_TOKENS_PER_S)
        return (struct short_text){"output_throughput"};
    if (metric->figure == FIGURE_REQUESTS_PER_S)
        return (struct short_text){"request_throughput"};
    if (figure_is_distribution(metric->spec))
        snprintf(key.text, sizeof key.text, "%s_%s",
                 metric->statistic == STAT_P50 ? "median" : statistic_name(metric->statistic),
                 metric->figure == FIGURE_E2E ? "e2el_ms" : metric->spec->key);
    return key;
}

static bool add_result(json_t *one_case, const struct json_file *file, const json_t *result,
                       struct error *err) {
    double completed = json_number_at(result, "completed");
    if (!(completed >= 0) || !(json_number_at(result, "num_prompts") > 0))
        return fail_in(file, result, err, "a result needs the numbers completed and num_prompts");
    if (completed < json_number_at(result, "num_prompts") || json_number_at(result, "failed") > 0)
        case_set_invalid(one_case, "only %.0f of its %.0f requests completed", completed,
                         json_number_at(result, "num_prompts"));
    if (json_is_true(json_at(result, "invalid")))
        case_set_invalid(one_case, "llmdyno found it invalid");
    /* A client that cannot read a server's stream reports this, and succeeds. */
    if (json_number_at(result, "total_output_tokens") == 0)
        case_set_invalid(one_case, "it counted no output tokens");
    char *label = label_of(result);
    case_add_saved_findings(one_case, label, result);
    case_add_value(one_case, label, POINT_REQUESTS, completed);
    case_add_value(one_case, label, POINT_INPUT,
                   json_number_at(result, "total_input_tokens") / completed);
    case_add_value(one_case, label, POINT_OUTPUT,
                   json_number_at(result, "total_output_tokens") / completed);
    bool ok = true;
    FOR_EACH_COLUMN (metric, IN_GATE) {
        struct short_text key = key_of(metric);
        const json_t *value = ok && *key.text ? json_object_get(result, key.text) : NULL;
        if (json_is_string(value) || json_number_value(value) < 0)
            ok = fail_in(file, value, err, "%s must be a number, 0 or more", key.text);
        else if (json_is_number(value))
            case_add_value(one_case, label, metric->name, json_number_value(value));
    }
    free(label);
    return ok;
}

/* `names` has those of the earlier results, by label. */
static bool check_repeat(json_t *names, const struct json_file *file, const json_t *result,
                         struct error *err) {
    char *label = label_of(result);
    const char *name = json_text_or(result, "point", ""),
               *earlier = json_string_value(json_object_get(names, label));
    bool ok = !earlier || !strcmp(name, earlier) ||
              fail_in(file, result, err,
                      "%.100s is no repeat of %.100s, but this format cannot tell them apart; use "
                      "the run folder itself",
                      name, earlier);
    json_object_set_new(names, label, json_string(name));
    free(label);
    return ok;
}

bool vllm_results_take(struct result_set *set, const struct json_file *file, struct error *err) {
    set->figures = figures_new(BY_VLLM);
    json_t *one_case = figures_add_case(set->figures, UNNAMED_CASE,
                                        workload_of(json_array_get(file->documents, 0)));
    json_t *names = json_object();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(file->documents); i++) {
        const json_t *result = json_array_get(file->documents, i);
        json_t *workload = workload_of(result);
        ok = (json_equal(workload, json_at(one_case, "workload")) ||
              fail_in(file, result, err,
                      "this result has another model, backend or burstiness than the first; keep "
                      "them in separate files")) &&
             check_repeat(names, file, result, err) && add_result(one_case, file, result, err);
        json_decref(workload);
    }
    json_decref(names);
    return ok;
}
