/* The state of the pacers whose requests arrive on a schedule, whatever the server does: a rate and
 * a trace. Their requests are timed from when they were due. */
#pragma once

#include "load/arrivals.h"
#include "load/backlog.h"
#include "recording/request_record.h"

struct scheduler;

struct open_loop {
    const struct trace *trace; /* NULL at a rate */
    int64_t max_in_flight;     /* this machine's part of the cap; 0 for none */
    /* Two readers of one schedule. The requests between them are waiting, and take no memory. */
    struct arrivals arriving, sending;
    int64_t stage_ends[STAGE_COOLDOWN]; /* the arrival numbers at which warm-up and measure end */
    bool running;
    int64_t version;         /* changes with the schedule */
    int64_t cooldown_end_ns; /* at least one mean latency after the last measured request is due */
    int64_t unblocked_ns;    /* when the cap last let a waiting request go */
    struct backlog backlog;
};

/* A worker's part of an open loop. */
struct open_part {
    struct arrivals own; /* at the next arrival whose turn is this worker's */
    int64_t seen_version;
    int64_t next_refill_ns;
};

/* Gives every arrival up to `at_ns` its stage, and starts none. */
void open_loop_admit_until(struct scheduler *scheduler, int64_t at_ns);
/* Draws the first request that is due and not yet started. A closed loop never has one. */
bool open_loop_take_waiting(struct scheduler *scheduler, struct request_record *request);
