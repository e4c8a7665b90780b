/* What can be known to be wrong with a plan's requests and addresses, with no server or network. */
#pragma once

#include "plan/plan.h"

/* Also raises the limit on open files for `streams`. */
bool preflight_check(const struct plan *plan, int64_t streams, struct error *err);
/* As many as the limit on open files has room for. */
int64_t preflight_most_streams(void);
