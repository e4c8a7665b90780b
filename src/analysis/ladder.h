/* A search's steps by their load, with one monotone fit through all of them. */
#pragma once

#include "analysis/rate_fit.h"

enum load_limit {
    LIMIT_SLO,
    LIMIT_FAILURES,
    LIMIT_OVERLOAD,
    LIMIT_CLIENT,
    LIMIT_RANGE,
    LIMIT_NONE
};

/* All steps at one load. */
struct rung {
    double load, requests;
    int steps;
    /* By attainment. A step that broke down is the worst, and one that fell behind is never the
     * best, so there may be none. */
    const struct summary *best, *worst;
    enum load_limit limit; /* by the fit, so every rung above one with a limit has one too */

    bool surely_holds, surely_fails; /* by its own steps, beyond chance */
    bool is_final;                   /* it failed in a way that no stall of the server explains */
    int failed_steps;
    double headroom; /* the least among the clauses */
};

struct ladder {
    struct rung *rungs; /* from the lowest load. The caller frees them. */
    size_t count;
    size_t holding;        /* how many of them have no limit */
    double capacity_per_s; /* that overloaded steps showed; or infinite. No rate above it holds. */
};

/* It leaves out steps that were cut off before they showed a limit. */
struct ladder ladder_of(struct search_steps steps, const struct point_rules *rules);
/* What one step says by itself: LIMIT_NONE if it held. */
enum load_limit step_limit(const struct summary *step, const struct step_evidence *evidence,
                           const struct point_rules *rules);
