/* `run --baseline`: refuses an unlike run as early as can be, and settles the verdict. */
#pragma once

#include "run/run.h"

/* Checks the rules, and reads the baseline if there is one. */
bool run_gate_open(struct run *run, struct error *err);
/* Whether the planned points can be compared, by what is known so far. `labels` are its keys. */
bool run_gate_admits(struct run *run, const json_t *labels, struct error *err);
/* Once the server is ready: the baseline's case, or NULL without one. */
const json_t *run_gate_case(const struct run *run);
/* `repeat` measures the points with these labels once more. */
bool run_gate_settle(struct run *run, size_t repeats,
                     bool (*repeat)(void *run, const json_t *labels, struct error *err),
                     struct error *err);
