/* Routes that change a server's state: its profiler, and its prefix cache. Each call goes to every
 * replica. */
#pragma once

#include "server/target.h"

/* Fails for an engine that is known to lack a route that the options need. It sends nothing. */
bool control_check(struct target *target, const struct server_options *options, struct error *err);
/* Waits a little for a server that is still busy. */
bool control_reset_cache(struct target *target, struct error *err);
/* Call control_stop_profiler whatever it returns. */
bool control_start_profiler(struct target *target, int64_t timeout_ns, struct error *err);
/* Stops those that were started, even after a signal. A second signal ends the wait. */
bool control_stop_profiler(struct target *target, int64_t timeout_ns, struct error *err);
