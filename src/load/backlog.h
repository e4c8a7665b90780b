/* Tells a backlog that grows without end from one that is settling, or only wandering. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "analysis/queueing.h"

enum { BACKLOG_MARKS = 128 };

/* Zeroed, it is ready. */
struct backlog {
    double offered_per_s; /* over the whole schedule; with 0, the recent arrivals stand in */
    struct backlog_mark marks[BACKLOG_MARKS]; /* evenly spaced, and thinned out when full */
    int count;
    int64_t spacing_ns, suspected_after_ns;
    struct queueing queueing;
    /* As of the last mark. */
    bool is_saturated; /* it was growing, and under half of the arrivals finished */
    bool is_settled;
};

static inline void backlog_note_finish(struct backlog *backlog,
                                       const struct request_record *request) {
    queueing_add(&backlog->queueing, request);
}

/* Adds a mark if one is due, and then judges. Call it often. `arrival_shape` says how much of the
 * growth chance could explain. */
bool backlog_detect_growth(struct backlog *backlog, struct backlog_mark now, double arrival_shape);

/* Whether it has stopped growing, and no queue leaves the server's capacity in doubt. */
static inline bool backlog_is_settled(const struct backlog *backlog) { return backlog->is_settled; }
