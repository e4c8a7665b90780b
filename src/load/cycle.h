/* How many requests finish before a closed loop's pattern repeats. That is one a stream, unless
 * there are more streams than the server has slots. */
#pragma once

#include "recording/records.h"

/* From the point's requests so far, which are in the order in which they finished. */
int64_t cycle_length(const struct point_recording *point, int64_t streams);
