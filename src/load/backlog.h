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
    bool is_swamped; /* at the last look, it was growing and under half of the arrivals finished */
};

/* Call it often. `arrival_shape` says how much of the growth chance could explain. */
bool backlog_keeps_growing(struct backlog *backlog, struct backlog_mark now, double arrival_shape);
