/* Amounts that are fixed, or drawn from min to max, both included: evenly, or log-normally. */
#pragma once

#include <stdint.h>

#include "base/random.h"

enum { MAX_LENGTH_TOKENS = 16 * 1000 * 1000 };

struct range {
    int32_t min, max;
    int32_t mean, deviation;      /* of a log-normal one, as asked for; otherwise 0 */
    double log_centre, log_width; /* of the normal that gives those within the bounds */
};

struct lengths {
    struct range input, output;
};

/* Without the thousandth at each end. A deviation of 0 gives a fixed amount. */
struct range range_log_normal(int32_t mean, int32_t deviation);
/* Cuts a log-normal range's tails, and refits it to its mean and, if it can, to its deviation. Any
 * other range stays as it is. */
struct range range_within(struct range range, int64_t least, int64_t most);
/* The bounds that a range needs, however its tails are cut. */
struct range range_narrowest(struct range range);
/* Of a log-normal range. */
double range_drawn_deviation(struct range range);
/* The amount that `share` of the draws stay within. */
int32_t range_quantile(struct range range, double share);
/* Appends "512", "800-1024" or "512~200", and nothing for a zeroed range. */
void range_add_text(struct range range, struct buf *out);

/* Whether they were asked for in the same words. */
static inline bool range_is_like(struct range one, struct range other) {
    return one.deviation ? one.mean == other.mean && one.deviation == other.deviation
                         : !other.deviation && one.min == other.min && one.max == other.max;
}

static inline bool lengths_are_like(struct lengths one, struct lengths other) {
    return range_is_like(one.input, other.input) && range_is_like(one.output, other.output);
}

static inline int32_t range_mean(struct range range) {
    return range.deviation ? range.mean : (range.min + range.max) / 2;
}

static inline int32_t range_draw(struct range range, struct random *random) {
    if (range.deviation)
        return range_quantile(range, random_unit(random));
    return range.min + (int32_t)random_below(random, (uint32_t)(range.max - range.min + 1));
}

/* A time, fixed or drawn evenly. */
struct time_range {
    int64_t min_ns, max_ns;
};

static inline int64_t time_range_mean_ns(struct time_range range) {
    return (range.min_ns + range.max_ns) / 2;
}

static inline int64_t time_range_draw(struct time_range range, struct random *random) {
    return range.min_ns + (int64_t)(random_unit(random) * (double)(range.max_ns - range.min_ns));
}
