/* The rate of random arrivals at which a given share of requests misses, from all of a search's
 * steps at once.
 *
 * Requests miss in bursts of arrivals, and how many bursts a step has is mostly luck. So the chance
 * of a miss is fitted against the number of arrivals around each request, which holds at any rate.
 * How often each number comes up at a rate need not be measured, since the arrivals are our own. */
#pragma once

#include "analysis/step_evidence.h"
#include "analysis/summary.h"

struct search_steps {
    const struct summary *points;
    const struct step_evidence *evidence; /* one for each point */
    size_t count;
};

struct rate_fit {
    double per_s; /* NaN if the steps do not show it */
    struct interval interval;
};

/* Looks for the rate in the neighbourhood of `guess_per_s`. */
struct rate_fit rate_fit_of(struct search_steps steps, size_t clause, double allowed_share,
                            double guess_per_s);
