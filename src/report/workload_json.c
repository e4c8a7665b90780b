#include "report/workload_json.h"

#include "base/json.h"
#include "report/workload_text.h"

json_t *slo_to_json(const struct slo *slo) {
    json_t *limits = slo_is_set(slo) ? json_object() : json_null();
    for (enum slo_term term = 0; term < SLO_TERMS; term++)
        if (slo->limits_ns[term])
            json_object_set_new(limits, slo_term_name(term),
                                json_real(ns_to_ms(slo->limits_ns[term])));
    return limits;
}

static json_t *goodput_to_json(const struct goodput *goodput) {
    if (!slo_is_set(&goodput->slo))
        return json_null();
    const struct work *work = &goodput->work;
    json_t *missed = json_object();
    for (enum slo_term term = 0; term < SLO_TERMS; term++)
        if (goodput->slo.limits_ns[term])
            json_object_set_new(missed, slo_term_name(term), json_integer(goodput->missed[term]));
    return OBJECT_OF(
        {"limits_ms", slo_to_json(&goodput->slo)},
        {"attainment", number_to_json(goodput->attainment)},
        {"good_requests", json_integer(goodput->good)}, {"missed", missed},
        {"good_requests_per_s", number_to_json(ratio(work->requests, work->seconds))},
        {"good_output_tokens_per_s", number_to_json(ratio(work->output_tokens, work->seconds))});
}

static json_t *cache_to_json(struct cache_shares cache) {
    return OBJECT_OF({"allowed_share", number_to_json(cache.allowed)},
                     {"achieved_share", number_to_json(cache.achieved)});
}

static json_t *turns_to_json(const struct sharing *sharing) {
    json_t *turns = sharing->turn_count ? json_array() : json_null();
    for (size_t i = 0; i < sharing->turn_count; i++) {
        const struct turn_figures *turn = &sharing->turns[i];
        json_array_append_new(turns, OBJECT_OF({"turn", json_integer(turn->turn)},
                                               {"requests", json_integer(turn->e2e_ms.count)},
                                               {"input_tokens", stats_to_json(&turn->input_tokens)},
                                               {"ttft_ms", stats_to_json(&turn->ttft_ms)},
                                               {"tpot_ms", stats_to_json(&turn->tpot_ms)},
                                               {"e2e_ms", stats_to_json(&turn->e2e_ms)},
                                               {"cache", cache_to_json(turn->cache)}));
    }
    return turns;
}

/* Its client times each round from outside, and takes percentiles by rank. */
static json_t *megatron_to_json(const struct summary *point) {
    double round_ms = point->rounds.duration_ms.mean,
           output_tokens = point->figures[FIGURE_OUTPUT_TOKENS].mean;
    return OBJECT_OF({"throughput_tok_per_sec",
                      number_to_json(1e3 * point->spec.load * output_tokens / round_ms)},
                     {"avg_latency_ms", number_to_json(point->figures[FIGURE_E2E].mean)},
                     {"p50_latency_ms", number_to_json(point->figures[FIGURE_E2E].ranked_p50)},
                     {"p99_latency_ms", number_to_json(point->figures[FIGURE_E2E].ranked_p99)},
                     {"tpot_ms_per_tok", number_to_json(round_ms / output_tokens)});
}

json_t *workload_figures_to_json(const struct summary *point) {
    bool is_batch = point->spec.kind == LOAD_BATCH && !point->spec.role;
    return OBJECT_OF(
        {"slo", goodput_to_json(&point->goodput)}, {"cache", cache_to_json(point->sharing.cache)},
        {"turns", turns_to_json(&point->sharing)},
        {"prompts", point->prompts_available
                        ? OBJECT_OF({"available", json_integer(point->prompts_available)},
                                    {"used", json_integer(point->prompts_used)},
                                    {"cycled", json_boolean(summary_cycled(point))})
                        : json_null()},
        {"round_ms", is_batch ? stats_to_json(&point->rounds.duration_ms) : json_null()},
        {"megatron", is_batch ? megatron_to_json(point) : json_null()});
}

static json_t *load_to_json(const struct summary *step, bool is_rate) {
    return !step     ? json_null()
           : is_rate ? json_real(step->spec.load)
                     : json_integer(llround(step->spec.load));
}

json_t *max_load_to_json(const struct result *result) {
    const struct search_limits *limits = &result->search;
    struct max_load max = max_load_of(result->points, result->point_count, limits);
    struct buf message = {0};
    workload_text_add_max_load(result, &message);
    json_t *json = OBJECT_OF(
        {"value", load_to_json(max.held, limits->is_rate)},
        {"kind", json_string(limits->is_rate ? "rate" : "concurrency")},
        {"attainment", json_real(limits->attainment)},
        {"point", max.held ? json_integer(max.held - result->points) : json_null()},
        {"confirmed", json_boolean(max.is_confirmed)},
        {"failed_at", load_to_json(max.failed, limits->is_rate)},
        {"limit", text_to_json(load_limit_name(max.limit))}, {"lowest", json_real(limits->lowest)},
        {"highest", json_real(limits->highest)}, {"message", text_to_json(buf_text(&message))});
    buf_fini(&message);
    return json;
}
