#include "compat/serving_result.h"

#include <math.h>
#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "gate/comparable.h"

static const json_t *results_in(const struct json_file *file) {
    const json_t *first = json_array_get(file->documents, 0);
    return json_is_array(first) && json_array_size(file->documents) == 1 ? first : file->documents;
}

static const struct serving_client *client_of(const json_t *result) {
    if (!json_at(result, "completed"))
        return NULL;
    if (json_at(result, "total_output_tokens_retokenized") ||
        json_at(result, "mean_e2e_latency_ms"))
        return &sglang_client;
    return json_at(result, "request_throughput") ? &vllm_client : NULL;
}

const struct serving_client *serving_client_of(const struct json_file *file) {
    return client_of(json_array_get(results_in(file), 0));
}

static char *label_of(const struct serving_client *client, const json_t *result) {
    double rate = json_number_at(result, "request_rate"),
           cap = json_number_at(result, "max_concurrency");
    struct buf label = {0};
    if (json_is_text(json_at(result, "request_rate"), "trace"))
        buf_add_text(&label, "trace");
    else
        buf_printf(&label, "rate=%.10g", isnan(rate) ? INFINITY : rate);
    if (!isnan(cap))
        buf_printf(&label, " concurrency=%.0f", cap);
    client->add_label(result, &label);
    return buf_text(&label);
}

/* The client's key for a metric. "" if it has none. */
static struct short_text key_of(const struct serving_client *client,
                                const struct figure_column *metric) {
    struct short_text key = {""};
    if (metric->figure == FIGURE_OUTPUT_TOKENS_PER_S)
        return (struct short_text){"output_throughput"};
    if (metric->figure == FIGURE_REQUESTS_PER_S)
        return (struct short_text){"request_throughput"};
    if (metric->figure == FIGURE_AUDIO_S_PER_S)
        return (struct short_text){"rtfx"};
    if (figure_is_distribution(metric->spec))
        snprintf(key.text, sizeof key.text, "%s_%s",
                 metric->statistic == STAT_P50 ? "median" : statistic_name(metric->statistic),
                 metric->figure == FIGURE_E2E ? client->e2e_key : metric->spec->key);
    return key;
}

/* The clients write 0 for a figure of which they had no sample, such as TPOT without a stream. */
static bool was_measured(const struct serving_client *client, const json_t *result,
                         const struct figure_column *metric) {
    if (metric->figure != FIGURE_AUDIO_S_PER_S && !figure_is_distribution(metric->spec))
        return true;
    struct figure_column mean = *metric;
    mean.statistic = STAT_MEAN;
    return json_number_at(result, key_of(client, &mean).text) != 0;
}

static bool add_result(json_t *one_case, const struct json_file *file, const json_t *result,
                       struct error *err) {
    const struct serving_client *client = client_of(result);
    double completed = json_number_at(result, "completed");
    if (!client->check(one_case, result, err))
        return json_file_blame(file, result, err);
    /* A client that cannot read a server's stream reports this, and succeeds. */
    if (json_number_at(result, "total_output_tokens") == 0)
        case_set_invalid(one_case, "it counted no output tokens");
    char *label = label_of(client, result);
    case_add_saved_findings(one_case, label, result);
    case_add_value(one_case, label, POINT_REQUESTS, completed);
    case_add_value(one_case, label, POINT_INPUT,
                   json_number_at(result, "total_input_tokens") / completed);
    case_add_value(one_case, label, POINT_OUTPUT,
                   json_number_at(result, "total_output_tokens") / completed);
    bool ok = true;
    FOR_EACH_COLUMN (metric, IN_GATE) {
        struct short_text key = key_of(client, metric);
        const json_t *value = ok && *key.text ? json_object_get(result, key.text) : NULL;
        if (json_is_string(value) || json_number_value(value) < 0)
            ok = fail_in(file, value, err, "%s must be a number, 0 or more", key.text);
        else if (json_is_number(value) && was_measured(client, result, metric))
            case_add_value(one_case, label, metric->name, json_number_value(value));
    }
    free(label);
    return ok;
}

/* `names` has those of the earlier results, by label. */
static bool check_repeat(json_t *names, const struct json_file *file, const json_t *result,
                         struct error *err) {
    char *label = label_of(client_of(result), result);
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

static bool check_workload(const json_t *one_case, const struct json_file *file,
                           const json_t *result, struct error *err) {
    const struct serving_client *client = client_of(result);
    if (!client)
        return fail_in(file, result, err, "a result needs completed and request_throughput");
    json_t *workload = client->workload_of(result);
    struct difference found;
    bool ok = comparable_fields(json_at(one_case, "workload"), workload, NULL, false, &found) ||
              fail_in(file, result, err,
                      "this result's %s is %s, and the first's %s; keep them in separate files",
                      found.field, found.now, found.before);
    json_decref(workload);
    return ok;
}

bool serving_results_add(json_t *figures, const char *case_name, const struct json_file *file,
                         struct error *err) {
    const json_t *results = results_in(file);
    json_t *one_case = figures_add_case(
        figures, case_name, serving_client_of(file)->workload_of(json_array_get(results, 0)));
    json_t *names = json_object();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        ok = check_workload(one_case, file, result, err) &&
             check_repeat(names, file, result, err) && add_result(one_case, file, result, err);
    }
    json_decref(names);
    return ok;
}
