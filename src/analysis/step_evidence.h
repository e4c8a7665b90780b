/* What a search keeps of one step's requests, so that it can pool its steps. */
#pragma once

#include "analysis/rules.h"
#include "recording/records.h"

struct step_arrival {
    double at_s;    /* from the point's start */
    bool is_judged; /* it was measured, and its fate is known */
    uint8_t missed; /* a bit for each clause of the SLO */
};

/* The logarithm of the clause's limit over the latency at its share: above 0, the step keeps to it.
 * Unlike a count of misses, it tells how near a step came. */
struct headroom {
    double value, error; /* the standard error */
    double independent;  /* how many independent requests it rests on */
};

struct step_evidence {
    struct headroom headrooms[MOST_CLAUSES];
    /* At a rate, the least that the waits rose per unit of time, allowing for noise; or NaN. Behind
     * a queue it is arrivals / capacity - 1. */
    double least_wait_slope;
    bool is_filling; /* in the later half of its window, the server began more replies than it ended
                      */
    struct step_arrival *arrivals; /* of every stage, in order; only if they are random */
    size_t arrival_count;
    struct step_evidence *classes; /* of a mix, each by its own SLO */
    size_t class_count;
};

/* `concurrency` is the mean number of requests in flight. */
struct step_evidence step_evidence_of(const struct point_recording *point,
                                      const struct point_rules *rules, double concurrency);
void step_evidence_fini(struct step_evidence *evidence);
