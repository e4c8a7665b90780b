/* What the rounds of a lock-step batch show. Each distribution has a value a round. */
#pragma once

#include "analysis/stats.h"
#include "recording/records.h"

struct rounds {
    struct stats duration_ms;           /* first start to last output */
    struct stats together_ms_per_token; /* while every request was decoding */
    struct stats spread_ms;             /* the slowest request's E2E less the quickest's */
    /* With an intruder: */
    struct stats longest_gap_ms, interfering_ttft_ms;
    struct stats disturbed_ms; /* the sum of one request's gaps that met its prefill */
    double gaps;               /* how many those were, on average */
    bool interfering_waited;   /* for the others to end */
};

struct rounds rounds_of(const struct point_recording *point);
