/* Runs as a trace in Chrome's JSON format, which Perfetto opens. Each point is a process, and each
 * stream or session one of its threads. */
#pragma once

#include "report/report.h"

/* Set `out`, and zero the rest. */
struct perfetto {
    struct buf *out;
    const char *run_name; /* that the next points' names begin with, or NULL */
    int64_t latest_id;    /* of a process or thread; viewers confuse equal ones */
    bool has_events;
};

/* Adds each point that it sees. */
struct point_observer perfetto_observer(struct perfetto *trace);
void perfetto_finish(struct perfetto *trace);
