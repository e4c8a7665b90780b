/* Lays a point's requests out in lanes, so that no two in a lane overlap. */
#pragma once

#include "recording/records.h"

struct placed_request {
    struct request_record record;
    int64_t lane; /* from 0. A session has lanes of its own, as do the requests outside any. */
};

struct lanes {
    struct placed_request *items; /* by session, and then in the order of starting */
    size_t count;
};

/* Where its E2E ends, or where it was given up. */
static inline int64_t lanes_end_ns(const struct request_record *request) {
    return max_i64(request->start_ns, request->outcome == OUTCOME_OK && request->last_ns
                                          ? request->last_ns
                                          : request->done_ns);
}

/* With the fewest lanes that will do, so a closed loop has one for each stream. The caller frees
 * the items. */
struct lanes lanes_of(const struct point_recording *point);
