/* The state of the pacer of sessions. At a concurrency so many are live, and at a rate they arrive
 * on a schedule. Either way, a session's own requests wait for each other. */
#pragma once

#include "load/arrivals.h"
#include "load/backlog.h"
#include "load/population.h"

enum session_phase {
    SESSIONS_UNBEGUN,
    SESSIONS_SCOUTING, /* one short request shows the server's pace */
    SESSIONS_PRIMING,
    SESSIONS_PLAYING
};

struct session_loop {
    enum session_phase phase;
    struct joinings joinings; /* for a staggered start */
    struct random random;
    int64_t phase_start_ns;
    int64_t sessions_left;             /* to begin */
    int64_t primers, priming_tokens;   /* in flight */
    double played, played_latencies_s; /* of the requests that have finished, primers aside */
    int64_t idle_since_ns;             /* if nothing is in flight */
    int64_t ended_before_window;
    /* At a rate. */
    struct arrivals arrivals;
    struct population population;
    struct backlog backlog;
    int64_t added;        /* sessions that the population was short of */
    bool is_holding;      /* some of those, until all are primed */
    int64_t unblocked_ns; /* when the cap last let a waiting request go */
};
