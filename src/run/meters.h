/* The power meters' part in a run: the idle stage, and which GPUs each point is charged with. */
#pragma once

#include "run/state.h"

/* Once the server is ready. */
bool meters_prepare(struct run *run, struct error *err);
/* Settles which GPUs the point is charged with. */
void meters_charge_point(struct run *run, struct point_recording *point);
