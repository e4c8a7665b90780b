/* What the rounds of a lock-step batch show. A distribution has one value per round. */
#pragma once

#include "analysis/stats.h"
#include "recording/records.h"

struct rounds {
    struct stats duration_ms;           /* first start to last output */
    struct stats together_ms_per_token; /* while every request was decoding */
    struct stats spread_ms;             /* the slowest request's E2E less the quickest's */
    /* With an interfering request: */
    struct stats longest_gap_ms, interfering_ttft_ms;
    struct stats disturbed_ms; /* the sum of a request's gaps during the interfering prefill */
    double gaps;               /* how many those were, on average */
    bool interfering_waited;   /* it was served only after another request had ended */
};

struct rounds rounds_of(const struct point_recording *point);
