/* Flags that would be accepted and then change nothing. Each is refused. */
#pragma once

#include "plan/plan.h"

/* For the plans of one command. A flag passes if it has an effect in any of them. */
bool idle_flags_check(const struct plan *plans, size_t count, struct error *err);
/* The later flag that replaces `flag`, or NULL. */
const struct setting *idle_flags_replacement(const struct settings *flags,
                                             const struct setting *flag);
/* Only numbers may be replaced so. */
bool idle_flags_check_repeats(const struct settings *flags, struct error *err);
