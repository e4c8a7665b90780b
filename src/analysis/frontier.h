/* The loads, of any number of configurations, that no other beats in both throughput per GPU and
 * speed per user. */
#pragma once

#include "analysis/curve.h"

struct frontier_point {
    size_t owner; /* the caller's number for the configuration */
    const struct repeats *load;
    double gpus;              /* NaN if unknown */
    double speed, throughput; /* output tokens per second: of one user, and of all */
    struct interval speed_interval, throughput_interval;
    bool is_on_frontier;
};

/* Zeroed, it is empty. The owner frees the points. */
struct frontier {
    struct frontier_point *points;
    size_t count;
    bool is_per_gpu; /* every point's GPUs are known, and its throughput is divided by them */
};

/* Leaves out a load that has no speed per user, as with embeddings and whole replies. */
void frontier_add(struct frontier *frontier, size_t owner, const struct repeats *load);
/* Call it once, after the last load. It puts the points in order, from the fastest per user. */
void frontier_settle(struct frontier *frontier);
