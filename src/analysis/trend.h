/* Whether a server's speed changed within a point, in any shape.
 *
 * The fastest and the slowest stretch of requests are compared, for stretches of several widths.
 * Noise is judged from the differences between neighbouring batches, which a step, a ramp, a dip or
 * a slow oscillation hardly touches. */
#pragma once

#include "analysis/batching.h"
#include "analysis/figures.h"
#include "analysis/period.h"

struct trend_level {
    double typical_ms;      /* the geometric mean */
    int64_t from_ns, to_ns; /* when its requests started */
};

struct drift {
    enum figure figure;
    struct trend_level earlier, later;
};

/* Leaves out the requests that were in flight during `skipped`. If the point `queues_by_chance`,
 * its waits wander far, and only the speed of decoding is judged. */
bool trend_find_drift(const struct batching *batching, size_t of_class, bool queues_by_chance,
                      struct period skipped, struct drift *drift);
