/* Settles which part of a point counts, once the point has ended. */
#pragma once

#include "recording/records.h"

/* An edge is 0 if it never came. Measured requests before `first_measured_id` that ended before the
 * window were measured too early, and become part of the warm-up. */
void window_record(struct point_recording *point, int64_t start_ns, int64_t end_ns,
                   int64_t first_measured_id);
