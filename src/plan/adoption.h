/* What a plan takes over from an earlier run, where the user has not said otherwise. Each function
 * is given that run's fingerprint, and allocates nothing, so it may settle a shallow copy. */
#pragma once

#include "plan/plan.h"

void plan_adopt_start(struct plan *plan, const json_t *fingerprint);
/* The start, the kind of arrivals, and --requests or --duration. */
void plan_adopt_method(struct plan *plan, const json_t *fingerprint);
