/* How long the loop has left its sockets unwatched. Segments that queue up meanwhile all get the
 * last one's stamp, so a small read lag proves nothing, and this is the real bound on our error. */
#pragma once

#include "base/clock.h"

struct lateness {
    int64_t carried_ns;  /* from waking last time to waiting again */
    int64_t deadline_ns; /* when the heartbeat must end this wait */
    int64_t woke_ns;     /* when the wait ended or should have; 0 while it lasts */
};

static inline int64_t lateness_at(struct lateness *lateness, int64_t now_ns) {
    if (!lateness->woke_ns)
        lateness->woke_ns = min_i64(now_ns, lateness->deadline_ns);
    return lateness->carried_ns + now_ns - lateness->woke_ns;
}

static inline void lateness_begin_wait(struct lateness *lateness, int64_t now_ns,
                                       int64_t deadline_ns) {
    *lateness = (struct lateness){.carried_ns = lateness->woke_ns ? now_ns - lateness->woke_ns : 0,
                                  .deadline_ns = max_i64(deadline_ns, now_ns)};
}
