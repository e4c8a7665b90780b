/* Tells a backlog that grows without end from one that is settling, or only wandering. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { BACKLOG_MARKS = 128 };

struct backlog_mark {
    int64_t at_ns, arrived, finished;
};

/* Zeroed, it is ready. */
struct backlog {
    struct backlog_mark marks[BACKLOG_MARKS]; /* evenly spaced, and thinned out when full */
    int count;
    int64_t spacing_ns, suspected_after_ns;
    bool
        is_saturated; /* at the last mark it was growing, and under half of the arrivals finished */
};

/* Adds a mark if one is due, and then judges. Call it often. `arrival_shape` says how much of the
 * growth chance could explain. */
bool backlog_detect_growth(struct backlog *backlog, struct backlog_mark now, double arrival_shape);
