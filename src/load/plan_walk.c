#include "load/plan_walk.h"

#include <math.h>

/* Scaling more gaps at once would stall the loop. */
enum { LONGEST_STRETCH = 4000 };

struct plan_walk plan_walk_of(const struct rate_plan *plan, double shape, uint64_t seed) {
    return (struct plan_walk){plan, shape, random_keyed(seed, UINT64_MAX - 1), .next_segment = 0};
}

/* A stretch's edges cut a gap in two. Even gaps leave half on each side, and Poisson's, which have
 * no memory, a whole one. */
static double draw_gap(struct random *random, double shape, bool is_at_edge) {
    double gap = isinf(shape) ? 1 : random_gamma(random, shape);
    return is_at_edge ? gap * (1 + 1 / shape) / 2 : gap;
}

static void begin_stretch(struct plan_walk *walk) {
    int64_t count = min_i64(walk->segment_arrivals - walk->taken, LONGEST_STRETCH);
    struct random ahead = walk->random;
    double sum = 0;
    for (int64_t i = 0; i <= count; i++)
        sum += draw_gap(&ahead, walk->shape, i == 0 || i == count);
    walk->stretch_first = walk->taken;
    walk->stretch_end = walk->taken + count;
    walk->position = (double)walk->taken;
    walk->scale = sum > 0 ? (double)count / sum : 1;
}

static bool begin_segment(struct plan_walk *walk) {
    size_t index = walk->next_segment;
    if (index == walk->plan->count)
        return false;
    walk->next_segment++;
    walk->segment_start_ns = rate_plan_start_ns(walk->plan, index);
    walk->segment_arrivals = rate_plan_arrivals_before(walk->plan, index + 1) -
                             rate_plan_arrivals_before(walk->plan, index);
    walk->taken = walk->stretch_end = 0;
    return true;
}

int64_t plan_walk_next_ns(struct plan_walk *walk) {
    while (walk->taken == walk->segment_arrivals)
        if (!begin_segment(walk))
            return -1;
    if (walk->taken == walk->stretch_end)
        begin_stretch(walk);
    walk->position +=
        walk->scale * draw_gap(&walk->random, walk->shape, walk->taken == walk->stretch_first);
    walk->position = fmin(walk->position, (double)walk->stretch_end);
    walk->taken++;
    return walk->segment_start_ns +
           segment_time_of_share_ns(&walk->plan->segments[walk->next_segment - 1],
                                    walk->position / (double)walk->segment_arrivals);
}
