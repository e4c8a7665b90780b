/* Which replica gets the next request or session. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Equals take turns, and so do all if `loads` is NULL. `next` remembers whose turn it is. */
static inline size_t replica_least_loaded(const int64_t *loads, size_t count, size_t *next) {
    size_t best = *next % count;
    for (size_t i = 1; loads && i < count; i++) {
        size_t other = (*next + i) % count;
        if (loads[other] < loads[best])
            best = other;
    }
    *next = best + 1;
    return best;
}
