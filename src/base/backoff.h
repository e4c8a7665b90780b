/* How long to leave a server alone after it has refused a request. */
#pragma once

#include "base/clock.h"

/* Zeroed, nothing has been refused. */
struct backoff {
    int64_t until_ns;
    int64_t step_ns; /* the latest wait that was our own choice */
};

/* `retry_after_ns` is below 0 if the server did not say. */
static inline void backoff_note_refusal(struct backoff *backoff, int64_t retry_after_ns,
                                        int64_t now_ns) {
    /* Requests that were sent together are refused together, and count as one try. */
    if (retry_after_ns <= 0 && now_ns >= backoff->until_ns)
        backoff->step_ns = clamp_i64(2 * backoff->step_ns, 100 * NS_PER_MS, 2 * NS_PER_S);
    backoff->until_ns = max_i64(backoff->until_ns,
                                now_ns + (retry_after_ns > 0 ? retry_after_ns : backoff->step_ns));
}

static inline void backoff_note_success(struct backoff *backoff) { backoff->step_ns = 0; }
