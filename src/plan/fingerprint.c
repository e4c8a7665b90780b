/* The part of a plan that shapes its figures, in one spelling however it was written. */
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/json.h"
#include "plan/plan.h"

static json_t *lengths_to_json(const struct lengths_list *pairs, bool of_input) {
    struct buf text = {0};
    for (size_t i = 0; i < pairs->count; i++) {
        struct range range = of_input ? pairs->items[i].input : pairs->items[i].output;
        if (range.max)
            buf_printf(&text, range.max > range.min ? "%s%d-%d" : "%s%d", i ? "," : "", range.min,
                       range.max);
    }
    json_t *json = text.len ? json_string(buf_text(&text)) : NULL;
    buf_fini(&text);
    return json;
}

static json_t *time_to_json(int64_t duration_ns) {
    return duration_ns ? json_sprintf("%.10gs", ns_to_s(duration_ns)) : NULL;
}

static json_t *amount_to_json(struct amount amount) {
    if (!amount.given || amount.duration_ns)
        return time_to_json(amount.duration_ns);
    return json_sprintf("%" PRId64 "%s", amount.count,
                        amount.per_stream && amount.count ? "x" : "");
}

static json_t *count_to_json(int64_t count) { return count ? json_integer(count) : NULL; }

static json_t *arrivals_to_json(const struct plan *plan) {
    if (plan->load.kind != LOAD_RATE)
        return NULL;
    return isinf(plan->load.arrival_shape) ? json_string("constant")
           : plan->load.arrival_shape == 1 ? json_string("poisson")
                                           : json_sprintf("gamma:%.10g", plan->load.arrival_shape);
}

static json_t *prompts_to_json(const struct plan *plan) {
    if (plan->workload.repeat_word)
        return json_sprintf("%s, repeated", plan->workload.repeat_word);
    return json_string(!plan->workload.dataset  ? "synthetic"
                       : plan->workload.no_salt ? "data set"
                                                : "data set, salted");
}

static json_t *slo_to_text(const struct slo *slo) {
    struct buf text = {0};
    for (enum slo_term term = 0; term < SLO_TERMS; term++)
        if (slo->limits_ns[term])
            buf_printf(&text, "%s%s=%.10gms", text.len ? "," : "", slo_term_name(term),
                       ns_to_ms(slo->limits_ns[term]));
    json_t *json = text.len ? json_string(buf_text(&text)) : NULL;
    buf_fini(&text);
    return json;
}

json_t *plan_fingerprint(const struct plan *plan) {

    struct amount length = plan->load.rounds ? (struct amount){true, true, plan->load.rounds, 0}
                           : plan->load.duration_ns
                               ? (struct amount){.duration_ns = plan->load.duration_ns}
                               : plan->load.requests;
    struct amount warmup = plan->load.warmup;
    warmup.per_stream |= plan->load.kind == LOAD_BATCH;
    /* What does not apply is left out, so that a new option leaves old fingerprints as they are. */
    return OBJECT_OF(
        {"load",
         json_string(plan->table == &phases_options ? "phases" : load_kind_name(plan->load.kind))},
        {"arrivals", arrivals_to_json(plan)},
        {"max_concurrency", count_to_json(plan->load.max_concurrency)},
        {"stream", json_boolean(!plan->server.no_stream)}, {"prompts", prompts_to_json(plan)},
        {"input_tokens", lengths_to_json(&plan->workload.lengths, true)},
        {"output_tokens", lengths_to_json(&plan->workload.lengths, false)},
        {"exact_rate", plan->load.exact_rate ? json_true() : NULL},
        {"template_on_top", plan->workload.template_on_top ? json_true() : NULL},
        {"shuffle", plan->workload.shuffle ? json_true() : NULL},
        {"shared_prefix", count_to_json(plan->workload.shared_prefix_tokens)},
        {"prefix_groups",
         count_to_json(plan->workload.shared_prefix_tokens ? plan->workload.prefix_groups : 0)},
        {"turns", count_to_json(plan->workload.turns > 1 ? plan->workload.turns : 0)},
        {"think_time", time_to_json(plan->workload.think_ns)},
        {"inputs", count_to_json(plan->workload.inputs > 1 ? plan->workload.inputs : 0)},
        {"window", json_string(plan->load.window)}, {"warmup", amount_to_json(warmup)},
        {"warmup_batch", count_to_json(plan->load.warmup_batch > 1 ? plan->load.warmup_batch : 0)},
        {"length", amount_to_json(length)}, {"slo", slo_to_text(&plan->rules.slo)},
        {"seed", json_integer(plan->workload.seed)});
}
