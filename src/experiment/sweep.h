/* The points of a sweep, as far as they are known ahead. */
#pragma once

#include "experiment/experiment.h"

struct point_specs {
    struct point_spec *items;
    size_t count;
};

/* One repeat's points, or all that an open sweep could reach. The caller frees the items. */
struct point_specs sweep_specs(const struct experiment *experiment);
/* 0 if the number of repeats is the baseline's, and the platform is not known yet. */
size_t sweep_repeats(const struct experiment *experiment);
