/* How many requests finish before a closed loop's pattern repeats. That is one a stream, unless
 * there are more streams than the server has slots. */
#pragma once

#include "base/clock.h"

/* From the point's requests so far, which are in the order in which they finished. */
int64_t cycle_length(const int64_t *finishes_ns, int64_t finished, int64_t streams);
/* Of `finishes_ns`, where finish N is at N modulo this. */
static inline int64_t cycle_ring_size(int64_t streams) { return 2 * streams + 1; }
