/* How latency moved through a point: the mean E2E of each fifth of its requests, in start order. */
#pragma once

#include "analysis/figures.h"
#include "recording/records.h"

enum { TREND_BLOCKS = 5 };

struct trend {
    bool known;
    double mean_ms[TREND_BLOCKS];
    double span_ms;  /* from the first start to the last */
    double noise_ms; /* the standard error of one mean, from the spread within blocks */
};

struct trend trend_of(const struct point_recording *point, enum figure figure);
/* Whether latency stepped or sloped by more than chance, and from what to what. */
bool trend_drifts(const struct trend *trend, double *from_ms, double *to_ms);
/* Whether latency rose all the way, as behind a queue that keeps growing. */
bool trend_keeps_rising(const struct trend *trend);
/* The rise in latency per unit of time, or 0 if noise could explain it. Behind a queue, the slope
 * is arrivals / capacity - 1. */
double trend_slope(const struct trend *trend);
