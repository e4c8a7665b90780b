/* Tells a backlog that grows without end from one that is settling, or only wandering. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { BACKLOG_MARKS = 4 };

struct backlog_mark {
    int64_t at_ns, arrived, open;
};

/* Zeroed, it is ready. */
struct backlog {
    struct backlog_mark marks[BACKLOG_MARKS]; /* the newest last */
    int count;
    double recent_life_ns;
};

void backlog_note_life(struct backlog *backlog, int64_t life_ns);
/* Call it often. `arrival_shape` says how much of the growth chance could explain. */
bool backlog_keeps_growing(struct backlog *backlog, struct backlog_mark now, double arrival_shape);
