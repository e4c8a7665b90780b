#include "load/refusals.h"

#include <math.h>

/* Limits count over a minute. A longer wait means a quota, which no point would outlast. */
#define LONGEST_PAUSE_NS (65 * NS_PER_S)

#define FAILURE_PAUSE_NS (25 * NS_PER_MS)

enum { FEWEST_TO_END = 10, MOST_IN_A_ROW = 30 };

int64_t refusals_add(struct refusals *refusals, int64_t retry_after_ns, int64_t now_ns) {
    int64_t before_ns = max_i64(refusals->backoff.until_ns, now_ns);
    refusals->count++;
    refusals->in_a_row++;
    refusals->asks_too_long |= retry_after_ns > LONGEST_PAUSE_NS;
    backoff_note_refusal(&refusals->backoff, retry_after_ns, now_ns);
    return refusals->backoff.until_ns - before_ns;
}

void refusals_note_failure(struct refusals *refusals, int64_t streams, int64_t now_ns) {
    if (++refusals->failures_in_a_row >= FEWEST_TO_END + 2 * streams)
        backoff_note_refusal(&refusals->backoff, FAILURE_PAUSE_NS, now_ns);
}

void refusals_note_success(struct refusals *refusals) {
    refusals->in_a_row = refusals->failures_in_a_row = 0;
    backoff_note_success(&refusals->backoff);
}

bool refusals_end_the_point(const struct refusals *refusals, int64_t streams,
                            double allowed_share) {
    /* Refusals come back first, so they are held against all that were sent. */
    bool are_most = refusals->count >= FEWEST_TO_END &&
                    (double)refusals->count > fmax(0.5, allowed_share) * (double)refusals->sent;
    bool have_taken_over = refusals->in_a_row >= MOST_IN_A_ROW + 2 * streams && allowed_share < 1;
    return refusals->asks_too_long || are_most || have_taken_over;
}
