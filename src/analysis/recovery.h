/* How long a server took to get over a burst: from the burst's end until requests were served as
 * they had been before it. A burst is a segment of a rate plan that a calmer one follows. */
#pragma once

#include "analysis/interval.h"
#include "recording/records.h"

enum recovery_verdict {
    RECOVERY_NO_BURST,
    RECOVERY_TIMED,
    RECOVERY_UNDISTURBED,
    RECOVERY_NO_REFERENCE,
    RECOVERY_OVERTAKEN, /* by the next burst */
    RECOVERY_HEAVIER,   /* the load after the burst explains its latency as well */
    RECOVERY_UNSEEN,
    RECOVERY_NEVER,
    RECOVERY_VERDICTS
};

/* Zeroed, the segment is no burst. */
struct recovery {
    enum recovery_verdict verdict;
    double time_s;            /* these two only if it is timed */
    struct interval interval; /* between the last request that was slow and the next */
    int32_t reference;        /* the segment that says what is usual, from 1; or 0 */
};

struct summary;

/* Sets the `recovery` of each of the summary's segments. */
void recoveries_find(struct summary *summary, const struct point_recording *point);
const char *recovery_verdict_name(enum recovery_verdict verdict);
/* Why there is no time, as a clause; or NULL. */
const char *recovery_reason(enum recovery_verdict verdict);
static inline double recovery_time_s(const struct recovery *recovery) {
    return recovery->verdict == RECOVERY_TIMED ? recovery->time_s : NAN;
}
