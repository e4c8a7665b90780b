/* How a rate plan begins and ends, for the pacers of requests and of sessions alike. Each of these
 * also takes a point that has no plan. */
#pragma once

#include "load/scheduler.h"

/* The rate of the warm-up. */
double plan_stages_first_rate(const struct point_spec *spec);
/* If the warm-up has ended just now: opens the window, makes the next of the `arrivals` the plan's
 * first, and returns true. */
bool plan_stages_begin(struct scheduler *scheduler, struct arrivals *arrivals);
/* Whether the plan has time left, although it may have nothing left to send. */
bool plan_stages_go_on(const struct scheduler *scheduler, int64_t now_ns);
/* Whether the plan is long over, and its requests still queue. A whole window waits for them all.
 */
bool plan_stages_drain_is_too_long(const struct scheduler *scheduler, int64_t now_ns);
/* Counts output towards the segment in which it arrived. It needs no lock. */
void plan_stages_count_output(const struct scheduler *scheduler, struct dispatch *dispatch,
                              int64_t at_ns, int64_t tokens);
/* Adds a request that has ended to the point's segment log. */
void plan_stages_log(struct scheduler *scheduler, const struct dispatch *dispatch,
                     const struct reply_view *reply);
