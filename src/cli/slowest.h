/* `llmdyno report --slowest`. */
#pragma once

#include "plan/plan.h"

/* Prints, and returns the exit status. */
int slowest_execute(const struct plan *plan);
