/* The series that the page draws of a point, in a bounded size however long it ran. */
#pragma once

#include <jansson.h>

#include "analysis/summary.h"

/* Times are seconds from `origin_ns`. Power also covers `since_ns` to the point's start. */
json_t *charts_of_point(const struct point_recording *point, const struct devices *devices,
                        int64_t since_ns, int64_t origin_ns);
/* The shares at which each distribution's values are given. */
json_t *charts_quantile_levels(void);
/* A copy in which no series has more than `most` values. */
json_t *charts_thinned(const json_t *charts, size_t most);
