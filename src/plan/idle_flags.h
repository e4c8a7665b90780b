/* Flags that would be accepted and then change nothing. Each is refused. */
#pragma once

#include "plan/plan.h"

/* For the plans of one command. A flag passes if it has an effect in any of them. */
bool idle_flags_check(const struct plan *plans, size_t count, struct error *err);
/* A flag that is given twice, where the second would replace the first. */
bool idle_flags_check_repeats(const struct settings *flags, struct error *err);
