/* A rate that changes within one point: steps, ramps and bursts. */
#pragma once

#include "base/buf.h"
#include "base/clock.h"

enum { MOST_SEGMENTS = 64 };

/* Its rate goes from one value to the other in a straight line. */
struct rate_segment {
    double from_per_s, to_per_s;
    int64_t duration_ns;
};

/* Zeroed, there is none. */
struct rate_plan {
    size_t count;
    struct rate_segment segments[MOST_SEGMENTS];
};

double segment_mean_per_s(const struct rate_segment *segment);
double segment_peak_per_s(const struct rate_segment *segment);
/* When that share of its arrivals has come, from its start. It is always before its end. */
int64_t segment_time_of_share_ns(const struct rate_segment *segment, double share);
/* "5", or "5-20" for a ramp. */
void segment_add_rates(const struct rate_segment *segment, struct buf *out);

/* From the plan's start. With `count` for the index, this is its end. */
int64_t rate_plan_start_ns(const struct rate_plan *plan, size_t index);
static inline int64_t rate_plan_duration_ns(const struct rate_plan *plan) {
    return rate_plan_start_ns(plan, plan->count);
}
/* The arrivals of the segments before that one. Fractions carry over to the next segment. */
int64_t rate_plan_arrivals_before(const struct rate_plan *plan, size_t index);
double rate_plan_mean_per_s(const struct rate_plan *plan);
double rate_plan_peak_per_s(const struct rate_plan *plan);
/* The segment of a time since the plan's start: the first for one before it, `count` after it. */
size_t rate_plan_find(const struct rate_plan *plan, int64_t since_ns);
/* The same for a measured request, which is in the last segment at the latest. */
size_t rate_plan_segment_due(const struct rate_plan *plan, int64_t since_ns);
/* As --rate-plan takes it. */
void rate_plan_add_text(const struct rate_plan *plan, struct buf *out);
