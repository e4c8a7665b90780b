#include "gate/metrics.h"

#include <ctype.h>

#define LATENCY(group, vllm, floor)                                                \
    {#group "_ms.mean", #group, true, floor, .vllm_key = "mean_" vllm "_ms"},      \
        {#group "_ms.p50", #group, true, floor, .vllm_key = "median_" vllm "_ms"}, \
        {#group "_ms.p90", #group, false, floor, .vllm_key = "p90_" vllm "_ms"},   \
        {#group "_ms.p95", #group, false, floor, .vllm_key = "p95_" vllm "_ms"}, { \
#group "_ms.p99", #group, true, floor, .vllm_key = "p99_" vllm "_ms"       \
    }
#define MEGATRON(name, group) \
    { name, group, true, .result_path = "megatron." name }

const struct gate_metric gate_metrics[GATE_METRIC_COUNT] = {
    {"output_tokens_per_s", "throughput", true, .vllm_key = "output_throughput"},
    {"input_tokens_per_s", .group = "throughput"},
    {"requests_per_s", "throughput", .vllm_key = "request_throughput"},
    {"good_requests_per_s", "goodput", .result_path = "slo.good_requests_per_s"},
    LATENCY(e2e, "e2el", 1),
    LATENCY(ttft, "ttft", 1),
    LATENCY(tpot, "tpot", 0.2),
    {"itl_ms.mean", "itl", false, 0.2, .vllm_key = "mean_itl_ms"},
    {"itl_ms.p50", "itl", false, 0.2, .vllm_key = "median_itl_ms"},
    {"itl_ms.p99", "itl", false, 0.2, .vllm_key = "p99_itl_ms"},
    {"joules_per_output_token", "energy", true, .result_path = "energy.joules_per_output_token"},
    {"cpu_joules_per_output_token", "energy", true,
     .result_path = "cpu_energy.joules_per_output_token"},
    MEGATRON("throughput_tok_per_sec", "throughput"),
    MEGATRON("avg_latency_ms", "e2e"),
    MEGATRON("p50_latency_ms", "e2e"),
    MEGATRON("p99_latency_ms", "e2e"),
    MEGATRON("tpot_ms_per_tok", "tpot"),
};

const char *definitions_name(enum definitions definitions) {
    return (const char *[]){"llmdyno", "megatron", "vllm"}[definitions];
}

const struct gate_metric *metric_named(const char *name) {
    for (size_t i = 0; i < GATE_METRIC_COUNT; i++)
        if (!strcmp(gate_metrics[i].name, name))
            return &gate_metrics[i];
    return NULL;
}

bool metric_is_megatrons(const struct gate_metric *metric) {
    return metric->result_path && span_starts(span_of(metric->result_path), "megatron.");
}

bool metric_rises_when_better(const struct gate_metric *metric) {
    return !strcmp(metric->group, "throughput") || !strcmp(metric->group, "goodput");
}

/* With fewer than 300, there is over a 5% chance that no request at all lies beyond the true p99.
 */
int metric_fewest_samples(const struct gate_metric *metric) {
    return strstr(metric->name, ".p99") ? 300 : 0;
}

static struct span without_filler(struct span name) {
    while (name.len && !isalnum((unsigned char)name.at[0]))
        name = span_after(name, span_starts(name, "_ms") ? 3 : 1);
    return name;
}

static bool reads_alike(struct span one, struct span other) {
    for (;; one = span_after(one, 1), other = span_after(other, 1)) {
        one = without_filler(one);
        other = without_filler(other);
        if (!one.len || !other.len || tolower((unsigned char)one.at[0]) != other.at[0])
            return !one.len && !other.len;
    }
}

enum match metric_match(const struct gate_metric *metric, struct span selector) {
    if (reads_alike(selector, span_of(metric->name)))
        return MATCH_EXACT;
    if (span_is_like(selector, "latency"))
        selector = span_of("e2e");
    return reads_alike(selector, span_of(metric->group)) ? MATCH_GROUP : MATCH_NONE;
}
