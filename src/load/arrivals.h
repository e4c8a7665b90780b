/* When the requests of an open loop are due. A copy replays the same times. */
#pragma once

#include "base/random.h"
#include "load/plan_walk.h"
#include "workload/trace.h"

struct arrivals {
    int64_t due_ns; /* of arrival `number` */
    int64_t number;
    int64_t place, stride; /* in the whole schedule */
    int64_t origin_ns;
    double gaps; /* so far, in mean gaps: summing rounded times would drift */
    double rate_per_s, shape;
    struct random random, first_random;
    uint64_t seed;
    int64_t restart_place; /* see arrivals_restart_at */
    bool repeats;
    bool restarts;
    int64_t fitted_count; /* see arrivals_fit; 0 for none */
    double fitted_span, scale;
    const struct trace *trace; /* if set, it gives the times, and the rate is its speed */
    struct plan_walk walk;     /* see arrivals_follow_plan */
    int64_t plan_place, plan_start_ns;
    bool is_past_plan;
};

/* The first is due at `origin_ns`. An infinite `shape` gives constant gaps. */
void arrivals_init(struct arrivals *arrivals, double rate_per_s, double shape, uint64_t seed,
                   int64_t origin_ns);
void arrivals_advance(struct arrivals *arrivals);
/* Scales each run of `count` gaps so that it lasts just `span` mean gaps. If it `repeats`, every
 * run has the same gaps, so any `count` gaps in a row last that long. */
void arrivals_fit(struct arrivals *arrivals, int64_t count, double span, bool repeats);
/* From that place on, the gaps are the same whatever came before, and any fit begins anew. */
void arrivals_restart_at(struct arrivals *arrivals, int64_t place);
/* The arrival at that place, which must not lie behind, and those after it are the plan's. Once the
 * plan is over, its last rate goes on. */
void arrivals_follow_plan(struct arrivals *arrivals, const struct rate_plan *plan, int64_t place,
                          int64_t start_ns);
/* Keeps every `count`th arrival, from the `index`th on, and numbers those from 0. */
void arrivals_take_shard(struct arrivals *arrivals, int64_t index, int64_t count);
