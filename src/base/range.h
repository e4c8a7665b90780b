/* Amounts that are fixed, or drawn evenly from min to max, both included. */
#pragma once

#include <stdint.h>

#include "base/random.h"

enum { MAX_LENGTH_TOKENS = 16 * 1000 * 1000 };

struct range {
    int32_t min, max;
};

struct lengths {
    struct range input, output;
};

static inline int32_t range_draw(struct range range, struct random *random) {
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
