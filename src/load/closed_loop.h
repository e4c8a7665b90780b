/* A fixed number of streams. Each sends again as soon as it is free, or, in a batch, all together.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct worker;

struct closed_loop {
    bool connecting, released;
    int64_t released_ns; /* when the streams, all idle and connected, could first have gone */
    int64_t round_left;  /* requests of this round still to send */
    int64_t cycle, holds_until_finished;
};

/* Sends what may be sent now, and returns when to call again at the latest. */
int64_t closed_loop_step(struct worker *worker, int64_t now_ns);
