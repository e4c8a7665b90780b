/* The latencies that a request must keep to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum slo_term { SLO_TTFT, SLO_TPOT, SLO_GAP, SLO_E2E, SLO_TERMS };

struct slo {
    int64_t limits_ns[SLO_TERMS]; /* 0 for none */
};

static inline const char *slo_term_name(enum slo_term term) {
    return (const char *[]){"ttft", "tpot", "gap", "e2e"}[term];
}

static inline bool slo_needs_streaming(const struct slo *slo) {
    return slo->limits_ns[SLO_TTFT] || slo->limits_ns[SLO_TPOT] || slo->limits_ns[SLO_GAP];
}

static inline bool slo_is_set(const struct slo *slo) {
    return slo_needs_streaming(slo) || slo->limits_ns[SLO_E2E];
}
