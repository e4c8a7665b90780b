/* The arrivals of a rate plan, in turn. Each segment gets just as many as its rate says, and chance
 * decides only where in it they fall. A copy replays the same times. */
#pragma once

#include "base/random.h"
#include "recording/rate_plan.h"

struct plan_walk {
    const struct rate_plan *plan;
    double shape; /* as in struct arrivals */
    struct random random;
    size_t next_segment;
    int64_t segment_start_ns, segment_arrivals, taken;
    /* A stretch is so many of a segment's arrivals, whose gaps are scaled to fill their part. */
    int64_t stretch_first, stretch_end;
    double scale, position; /* in arrivals since the segment began */
};

struct plan_walk plan_walk_of(const struct rate_plan *plan, double shape, uint64_t seed);
/* The next arrival's time since the plan's start, or -1 if the plan has no more. */
int64_t plan_walk_next_ns(struct plan_walk *walk);
