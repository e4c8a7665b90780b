/* The power meters' part in a run: the idle stage, and the energy of start-up and of each window.
 */
#pragma once

#include "run/run.h"

/* Once the server is ready. */
bool run_energy_prepare(struct run *run, struct error *err);
void run_energy_add(struct run *run, const struct point_recording *point, struct summary *summary);
/* That of the latest launch. */
void run_energy_measure_startup(struct run *run);
