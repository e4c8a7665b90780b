/* `run --baseline`: refuses an unlike run as early as can be, and settles the verdict. */
#pragma once

#include "experiment/experiment.h"

/* Checks the rules, and reads the baseline if there is one. */
bool gating_open(struct experiment *experiment, struct error *err);
/* Settles the plan from the baseline, and says whether the planned points can be compared, by what
 * is known so far. `labels` are its keys. */
bool gating_admits(struct experiment *experiment, const json_t *labels, struct error *err);
/* Once the server is ready: the baseline's case, or NULL without one. */
const json_t *gating_case(const struct experiment *experiment);
/* Makes a repeat of a point comparable. It takes the draw and the number of requests of the
 * baseline's repeat. With no baseline, it takes the same rows of a data set as the first repeat.
 * Returns whether it fixed the number of requests. */
bool gating_match_spec(const struct experiment *experiment, struct point_spec *spec);
/* `repeat` measures the points with these labels once more. */
bool gating_settle(struct experiment *experiment, size_t repeats,
                   bool (*repeat)(void *experiment, const json_t *labels, struct error *err),
                   struct error *err);
