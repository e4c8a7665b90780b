#include "report/result.h"

#include <math.h>

#include "base/json.h"
#include "report/charts.h"
#include "report/energy_json.h"
#include "report/phases_report.h"
#include "report/server_json.h"
#include "report/workload_json.h"
#include "store/point_line.h"

json_t *stats_to_json(const struct stats *stats) {
    if (!stats->count)
        return json_null();
    return OBJECT_OF({"count", json_integer(stats->count)}, {"mean", number_to_json(stats->mean)},
                     {"min", number_to_json(stats->min)}, {"p50", number_to_json(stats->p50)},
                     {"p90", number_to_json(stats->p90)}, {"p95", number_to_json(stats->p95)},
                     {"p99", number_to_json(stats->p99)}, {"max", number_to_json(stats->max)});
}

json_t *result_unix_time(const struct result *result, int64_t at_ns) {
    return at_ns ? json_real(ns_to_s(origin_unix_ns_of(result->origin_unix_s) +
                                     (at_ns - result->origin_ns)))
                 : json_null();
}

static json_t *window_to_json(const struct result *result, const struct summary *point) {
    return OBJECT_OF(
        {"kind", json_string(window_kind_name(point->spec.window))},
        {"start_unix_s", result_unix_time(result, point->window_start_ns)},
        {"end_unix_s", result_unix_time(result, point->window_end_ns)},
        {"duration_s", number_to_json(point->window_start_ns ? point->work.seconds : NAN)});
}

static json_t *counts_to_json(const struct request_counts *counts) {
    return OBJECT_OF(
        {"sent", json_integer(counts->sent)}, {"ok", json_integer(counts->ok)},
        {"failed", json_integer(counts->failed)}, {"cancelled", json_integer(counts->cancelled)},
        {"resent", json_integer(counts->resent)}, {"estimated", json_integer(counts->estimated)});
}

static json_t *throughput_to_json(const struct work *work) {
    return OBJECT_OF(
        {"requests_per_s", number_to_json(ratio(work->requests, work->seconds))},
        {"input_tokens_per_s", number_to_json(ratio(work->input_tokens, work->seconds))},
        {"output_tokens_per_s", number_to_json(ratio(work->output_tokens, work->seconds))});
}

static json_t *failures_to_json(const struct summary *point) {
    json_t *failures = json_array();
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        const struct failure *failure = &point->failures[outcome];
        if (failure->count)
            json_array_append_new(failures, OBJECT_OF({"class", json_string(outcome_name(outcome))},
                                                      {"count", json_integer(failure->count)},
                                                      {"message", text_to_json(failure->message)}));
    }
    return failures;
}

static json_t *per_gpu_to_json(const struct summary *point) {
    const struct work *work = &point->work;
    double gpu_seconds = point->gpu_count * work->seconds;
    if (isnan(point->gpu_count))
        return json_null();
    return OBJECT_OF(
        {"gpus", json_integer(llround(point->gpu_count))},
        {"output_tokens_per_s", number_to_json(ratio(work->output_tokens, gpu_seconds))},
        {"total_tokens_per_s",
         number_to_json(ratio(work->input_tokens + work->output_tokens, gpu_seconds))});
}

static json_t *cost_to_json(const struct summary *point) {
    const struct work *work = &point->work;
    if (isnan(point->cost))
        return json_null();
    return OBJECT_OF(
        {"per_million_output_tokens",
         number_to_json(ratio(point->cost * 1e6, work->output_tokens))},
        {"per_million_total_tokens",
         number_to_json(ratio(point->cost * 1e6, work->input_tokens + work->output_tokens))});
}

static json_t *client_to_json(const struct summary *point) {
    double stamped = point->client.stamped_share;
    const char *source = isnan(stamped) ? NULL : stamped > 0.5 ? "kernel" : "clock";
    return OBJECT_OF({"timestamps", text_to_json(source)},
                     {"workers", json_integer(point->client.workers)},
                     {"stamped_share", number_to_json(stamped)},
                     {"cpu_share", number_to_json(point->client.cpu_share)},
                     {"cpu_us_per_token", number_to_json(point->client.cpu_us_per_token)},
                     {"mean_lateness_ms", number_to_json(point->client.mean_lateness_ms)},
                     {"max_lateness_ms", number_to_json(point->client.max_lateness_ms)});
}

static json_t *rates_to_json(const struct summary *point) {
    if (!load_is_open(point->spec.kind))
        return json_null();
    return OBJECT_OF({"offered_per_s", number_to_json(point->rates.offered_per_s)},
                     {"achieved_per_s", number_to_json(point->rates.achieved_per_s)});
}

static json_t *split_to_json(const struct summary *point) {
    return OBJECT_OF({"prefill_tokens_per_s", number_to_json(summary_prefill_tokens_per_s(point))},
                     {"decode_tokens_per_s", number_to_json(summary_decode_tokens_per_s(point))});
}

static json_t *replicas_to_json(const struct result *result, const struct replicas *replicas) {
    json_t *list = replicas->count ? json_array() : json_null();
    for (size_t i = 0; i < replicas->count; i++) {
        const struct replica_figures *replica = &replicas->items[i];
        json_t *json = OBJECT_OF({"url", text_to_json(result_replica_url(result, replica->index))},
                                 {"requests", OBJECT_OF({"ok", json_integer(replica->ok)},
                                                        {"failed", json_integer(replica->failed)})},
                                 {"ttft_ms", stats_to_json(&replica->ttft_ms)},
                                 {"tpot_ms", stats_to_json(&replica->tpot_ms)},
                                 {"e2e_ms", stats_to_json(&replica->e2e_ms)});
        json_object_update_new(json, throughput_to_json(&replica->work));
        json_array_append_new(list, json);
    }
    return list;
}

const char *result_replica_url(const struct result *result, size_t index) {
    const char *url = json_string_value(json_array_get(json_at(result->about, "urls"), index));
    return url ? url : "";
}

static json_t *point_to_json(const struct result *result, const struct summary *point) {
    json_t *json = point_spec_to_json(&point->spec);
    json_object_update_new(json,
                           OBJECT_OF({"ending", json_string(ending_name(point->ending))},
                                     {"window", window_to_json(result, point)},
                                     {"requests", counts_to_json(&point->measured)},
                                     {"unmeasured_requests", counts_to_json(&point->unmeasured)},
                                     {"failures", failures_to_json(point)}));
    json_object_update_new(json, throughput_to_json(&point->work));
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        json_object_set_new(json, figure_name(figure), stats_to_json(&point->figures[figure]));
    json_object_update_new(
        json,
        OBJECT_OF({"itl_ms", stats_to_json(&point->itl_ms)},
                  {"tokens_per_event", number_to_json(point->delivery.tokens_per_event)},
                  {"connect_ms", stats_to_json(&point->connect_ms)},
                  {"peak_output_tokens_per_s", number_to_json(point->peak_output_tokens_per_s)},
                  {"mean_concurrency", number_to_json(point->concurrency.mean)},
                  {"peak_concurrency", number_to_json(point->concurrency.peak)},
                  {"rate", rates_to_json(point)},
                  {"all_stages", throughput_to_json(&point->all_work)},
                  {"client", client_to_json(point)},
                  {"replicas", replicas_to_json(result, &point->replicas)},
                  {"per_gpu", per_gpu_to_json(point)}, {"cost", cost_to_json(point)},
                  {"split", split_to_json(point)},
                  {"server_side", server_side_to_json(&point->server_side)}));
    json_object_update_new(json, workload_figures_to_json(point));
    json_object_update_new(json, energies_to_json(point->energies, &point->work));
    json_object_set_new(json, "findings", findings_to_json(&point->findings));
    return json;
}

const char *const result_about_keys[] = {"case",     "cases",   "command_line", "urls",     "ranks",
                                         "launches", "resumes", "platform",     "workload", "data",
                                         NULL};

const char *run_status_name(enum run_status status) {
    return (const char *[]){"running", "complete", "interrupted", "failed"}[status];
}

/* That of the last launch before the point. It is charged to the same GPUs, which may be known only
 * now. */
static void measure_startup(struct result *result, const struct point_recording *point,
                            const struct devices *devices) {
    const json_t *launches = json_at(result->about, "launches");
    for (size_t i = 0; i < json_array_size(launches); i++) {
        double start_s = json_number_at(json_array_get(launches, i), "start_s"),
               ready_s = json_number_at(json_array_get(launches, i), "ready_s");
        if (!(start_s >= 0 && ready_s > start_s &&
              ready_s <= ns_to_s(point->start_ns - result->origin_ns)))
            continue;
        struct period period = {result->origin_ns + llround(start_s * 1e9),
                                result->origin_ns + llround(ready_s * 1e9)};
        if (period.from_ns < result->last_end_ns && result->startup[GPUS].device_count)
            continue;
        for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++) {
            energy_fini(&result->startup[kind]);
            energy_init_metered(&result->startup[kind], devices, kind, period, point->metering);
        }
    }
}

static void check_model(const json_t *server, struct findings *findings) {
    const char *asked = json_text_at(server, "unlisted_model"),
               *served = json_text_at(server, "model");
    if (asked)
        findings_add(findings, "model-unlisted", WARNING,
                     "The server does not list the model %.200s, yet it answered, so %s%.200s. "
                     "Give --model a name from its /v1/models.",
                     asked,
                     served ? "every figure is taken to be of its only one, "
                            : "there is no telling which model was measured",
                     served ? served : "");
}

void result_add_point(struct result *result, const struct point_recording *point,
                      const struct devices *devices) {
    struct summary *summary = &APPEND(result->points, result->point_count);
    summary_init(summary, point, &result->rules);
    summary_add_energy(summary, point, devices, &result->rules);
    measure_startup(result, point, devices);
    if (result->point_count == 1)
        check_model(result->server, &summary->findings);
    if (!result->charts)
        result->charts = json_array();
    json_array_append_new(result->charts,
                          charts_of_point(point, devices,
                                          max_i64(result->origin_ns, result->last_end_ns),
                                          result->origin_ns));
    result->last_end_ns = point->end_ns;
}

static json_t *rules_to_json(const struct point_rules *rules) {
    return OBJECT_OF({"max_error_rate", number_to_json(rules->max_error_rate)},
                     {"slo_ms", slo_to_json(&rules->slo)},
                     {"attainment", number_to_json(rules->attainment)},
                     {"gpu_count", rules->gpu_count ? json_integer(rules->gpu_count) : json_null()},
                     {"gpu_hour_price", number_to_json(rules->gpu_hour_price)});
}

json_t *result_to_json(const struct result *result) {
    json_t *points = json_array();
    for (size_t i = 0; i < result->point_count; i++)
        json_array_append_new(points, point_to_json(result, &result->points[i]));
    json_t *json = OBJECT_OF(
        {"format", json_integer(RECORDING_FORMAT)}, {"llmdyno", json_string(LLMDYNO_VERSION)},
        {"status", json_string(run_status_name(result->status))},
        {"error", text_to_json(result->error)}, {"simulated", json_boolean(result->simulated)},
        {"start_unix_s", json_real(result->origin_unix_s)}, {"plan", json_cleaned(result->plan)},
        {"host", json_cleaned(result->host)}, {"server", json_cleaned(result->server)},
        {"power", json_cleaned(result->power)}, {"rules", rules_to_json(&result->rules)},
        {"startup", energies_to_json(result->startup, NULL)});
    json_object_update_new(json, json_cleaned(result->about));
    json_object_update_new(
        json, OBJECT_OF({"points", points}, {"gate", json_cleaned(result->gate)},
                        {"max_load", result_is_search(result) ? max_load_to_json(result) : NULL}));
    if (result->profiles_phases) {
        struct phases phases;
        phases_init(&phases, result->points, result->point_count);
        json_object_set_new(json, "phases", phases_to_json(&phases));
        phases_fini(&phases);
    }
    return json;
}

const struct summary *result_find(const struct result *result, const char *label) {
    for (size_t i = 0; i < result->point_count; i++)
        if (!strcmp(result->points[i].spec.label, label))
            return &result->points[i];
    return NULL;
}

int result_next_repeat(const struct result *result, const char *label) {
    int repeat = 1;
    for (size_t i = 0; i < result->point_count; i++)
        repeat += !strcmp(result->points[i].spec.label, label);
    return repeat;
}

bool result_is_search(const struct result *result) { return result->search.highest > 0; }

bool result_has_repeats(const struct result *result) {
    for (size_t i = 0; i < result->point_count; i++)
        if (result->points[i].spec.repeat > 1)
            return true;
    return false;
}

/* A search goes past what the server can take on purpose. */
bool result_is_invalid(const struct result *result) {
    for (size_t i = 0; i < result->point_count && !result_is_search(result); i++)
        if (summary_is_invalid(&result->points[i]))
            return true;
    return false;
}

void result_fini(struct result *result) {
    for (size_t i = 0; i < result->point_count; i++)
        summary_fini(&result->points[i]);
    free(result->points);
    free(result->error);
    json_decref(result->plan);
    json_decref(result->host);
    json_decref(result->server);
    json_decref(result->power);
    json_decref(result->about);
    json_decref(result->gate);
    json_decref(result->charts);
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++)
        energy_fini(&result->startup[kind]);
}
