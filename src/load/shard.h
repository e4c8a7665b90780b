/* How a point's load is divided among machines, and then among workers. */
#pragma once

#include <stdint.h>

/* This machine's part of the load. */
struct shard {
    int64_t index, count;
    int64_t start_ns; /* with several machines: when the warm-up begins, which fixes every stage */
};

/* The size of one of `parts` nearly equal parts of `total`. */
static inline int64_t part_of(int64_t total, int64_t index, int64_t parts) {
    return total / parts + (index < total % parts);
}
