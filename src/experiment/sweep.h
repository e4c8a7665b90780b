/* The points of `llmdyno run`: for each repeat, for each pair of lengths, each load. */
#pragma once

#include "run/run.h"

extern const struct run_program sweep_program;

struct point_specs {
    struct point_spec *items;
    size_t count;
};

/* One repeat's points, or all that an open sweep could reach. The caller frees the items. */
struct point_specs sweep_specs(const struct run *run);
/* 0 if they are the baseline's, and its platform is not known yet. */
size_t sweep_repeats(const struct run *run);
