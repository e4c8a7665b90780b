/* A length in tokens, fixed or drawn evenly from min to max, both included. */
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
