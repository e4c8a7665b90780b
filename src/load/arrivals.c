#include "load/arrivals.h"

#include <math.h>

/* A long trace at a crawl would overflow the clock. */
static const double far_off_ns = 1e18;

void arrivals_init(struct arrivals *arrivals, double rate_per_s, double shape, uint64_t seed,
                   int64_t origin_ns) {
    *arrivals = (struct arrivals){.due_ns = origin_ns,
                                  .origin_ns = origin_ns,
                                  .rate_per_s = rate_per_s,
                                  .shape = shape,
                                  .scale = 1,
                                  .stride = 1,
                                  .seed = seed,
                                  .random = random_keyed(seed, UINT64_MAX)};
}

static double draw_gap(struct random *random, double shape) {
    return isinf(shape) ? 1 : random_gamma(random, shape);
}

static void rescale(struct arrivals *arrivals) {
    if (arrivals->repeats)
        arrivals->random = arrivals->first_random;
    struct random ahead = arrivals->random;
    double sum = 0;
    for (int64_t i = 0; i < arrivals->fitted_count; i++)
        sum += draw_gap(&ahead, arrivals->shape);
    arrivals->scale = sum > 0 ? arrivals->fitted_span / sum : 1;
}

void arrivals_fit(struct arrivals *arrivals, int64_t count, double span, bool repeats) {
    arrivals->repeats = repeats;
    arrivals->first_random = arrivals->random;
    arrivals->fitted_count = count;
    arrivals->fitted_span = span;
    rescale(arrivals);
}

void arrivals_restart_at(struct arrivals *arrivals, int64_t place) {
    arrivals->restart_place = place;
    arrivals->restarts = true;
}

static void step_by_gap(struct arrivals *arrivals) {
    if (arrivals->trace)
        arrivals->gaps = (double)trace_due_ns(arrivals->trace, arrivals->place) / 1e9;
    else
        arrivals->gaps += arrivals->scale * draw_gap(&arrivals->random, arrivals->shape);
    if (arrivals->fitted_count &&
        (arrivals->place - arrivals->restart_place) % arrivals->fitted_count == 0)
        rescale(arrivals);
    arrivals->due_ns = arrivals->origin_ns +
                       llround(fmin(arrivals->gaps * 1e9 / arrivals->rate_per_s, far_off_ns));
}

static void step_in_plan(struct arrivals *arrivals) {
    const struct rate_plan *plan = arrivals->walk.plan;
    int64_t since_ns = plan_walk_next_ns(&arrivals->walk);
    if (since_ns >= 0) {
        arrivals->due_ns = arrivals->plan_start_ns + since_ns;
        return;
    }
    arrivals->is_past_plan = true;
    arrivals->origin_ns = arrivals->plan_start_ns + rate_plan_duration_ns(plan);
    arrivals->rate_per_s = plan->segments[plan->count - 1].to_per_s;
    arrivals->gaps = 0;
    step_by_gap(arrivals);
}

void arrivals_follow_plan(struct arrivals *arrivals, const struct rate_plan *plan, int64_t place,
                          int64_t start_ns) {
    arrivals->walk = plan_walk_of(plan, arrivals->shape, arrivals->seed);
    arrivals->plan_place = place;
    arrivals->plan_start_ns = start_ns;
    if (arrivals->place == place)
        step_in_plan(arrivals);
}

static void step(struct arrivals *arrivals) {
    if (arrivals->restarts && arrivals->place == arrivals->restart_place) {
        arrivals->random = arrivals->first_random = random_keyed(arrivals->seed, UINT64_MAX - 1);
        rescale(arrivals);
    }
    arrivals->place++;
    if (arrivals->walk.plan && arrivals->place >= arrivals->plan_place && !arrivals->is_past_plan)
        step_in_plan(arrivals);
    else
        step_by_gap(arrivals);
}

void arrivals_advance(struct arrivals *arrivals) {
    arrivals->number++;
    for (int64_t i = 0; i < arrivals->stride; i++)
        step(arrivals);
}

void arrivals_take_shard(struct arrivals *arrivals, int64_t index, int64_t count) {
    arrivals->stride = count;
    while (arrivals->place < index)
        step(arrivals);
}
