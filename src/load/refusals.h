/* What a point does about a server that turns requests away: a closed loop holds back, and any load
 * ends once it is mostly refused. The caller gives the time. */
#pragma once

#include <stdbool.h>

#include "base/backoff.h"

/* Zeroed, nothing has been refused. */
struct refusals {
    struct backoff backoff;
    int64_t sent, count, in_a_row, failures_in_a_row;
    bool asks_too_long;
};

/* Returns by how much this lengthens the pause. */
int64_t refusals_add(struct refusals *refusals, int64_t retry_after_ns, int64_t now_ns);
/* Any other failure. A server may turn requests away by hanging up, or with an error of its own. */
void refusals_note_failure(struct refusals *refusals, int64_t streams, int64_t now_ns);
void refusals_note_success(struct refusals *refusals);
/* `allowed_share` is the share of failures that the user accepts. */
bool refusals_end_the_point(const struct refusals *refusals, int64_t streams, double allowed_share);
