/* The search for the highest load that meets an SLO: where it stands, and what to try next. */
#pragma once

#include "analysis/summary.h"

struct search_limits {
    double attainment;
    bool is_rate;
    double lowest, highest; /* the lowest is 0 if the user gave none */
};

enum load_limit {
    LIMIT_SLO,
    LIMIT_FAILURES,
    LIMIT_OVERLOAD,
    LIMIT_CLIENT,
    LIMIT_RANGE,
    LIMIT_NONE
};

struct max_load {
    const struct summary *held, *failed; /* the highest that held and the next above; or NULL */
    enum load_limit limit;               /* why `failed` did not hold */
    bool is_confirmed;
    double next; /* 0 once the search is over */
};

const char *load_limit_name(enum load_limit limit);
/* LIMIT_NONE if the step held. */
enum load_limit step_limit(const struct summary *step, double attainment);
/* The requests needed to measure an attainment under random arrivals, whose misses cluster. */
int64_t max_load_fewest_requests(double attainment);
struct max_load max_load_of(const struct summary *steps, size_t count,
                            const struct search_limits *limits);
