/* Requests that arrive on a schedule, whatever the server does, and are timed from when due. */
#pragma once

#include "load/arrivals.h"
#include "load/backlog.h"
#include "recording/records.h"

struct conductor;
struct worker;

struct open_loop {
    /* Two readers of one schedule. The requests between them are waiting, and take no memory. */
    struct arrivals arriving, sending;
    int64_t stage_ends[STAGE_COOLDOWN]; /* the arrival numbers at which warm-up and measure end */
    bool running;
    int64_t cooldown_end_ns; /* a typical request's time after the last measured one is due */
    int64_t unblocked_ns;    /* when the cap last let a waiting request go */
    struct backlog backlog;
};

/* A worker's part of it. */
struct open_share {
    struct arrivals own; /* at the next arrival whose turn is this worker's */
    int64_t next_refill_ns;
};

/* Sends what is due, and returns when to call again at the latest. */
int64_t open_loop_step(struct conductor *conductor, struct worker *worker, int64_t now_ns);
/* Gives every arrival up to `at_ns` its stage, and sends nothing. */
void open_loop_catch_up(struct conductor *conductor, int64_t at_ns);
void open_loop_note_finished(struct conductor *conductor, const struct request_record *request);
/* Records the requests that are due and not yet sent as cancelled. */
void open_loop_cancel_waiting(struct conductor *conductor, struct worker *worker);
