#include "report/point_json.h"

#include <math.h>

#include "base/json.h"
#include "report/energy_json.h"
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
        json_t *json = OBJECT_OF({"url", text_to_json(setup_url(&result->setup, replica->index))},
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

json_t *point_to_json(const struct result *result, const struct summary *point) {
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
