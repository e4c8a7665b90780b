/* The power meters' part in a run: the idle stage, and the energy of start-up and of each window.
 */
#pragma once

#include "run/run.h"

/* Once the server is ready. */
bool run_energy_prepare(struct run *run, struct error *err);
/* Settles which GPUs the point is charged with. */
void run_energy_choose(struct run *run, struct point_recording *point);
