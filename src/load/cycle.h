/* How many requests finish before a closed loop's pattern repeats. That is one per stream, unless
 * there are more streams than the server has slots. */
#pragma once

#include "base/clock.h"

/* `finishes_ns` is a ring of the latest finish times: finish N is at N modulo cycle_ring_size. */
int64_t cycle_length(const int64_t *finishes_ns, int64_t finished, int64_t streams);
static inline int64_t cycle_ring_size(int64_t streams) { return 2 * streams + 1; }
