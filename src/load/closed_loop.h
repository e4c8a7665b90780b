/* A fixed number of streams. Each sends again as soon as it is free, or, in a batch, all together.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct worker;

struct closed_loop {
    bool connecting, released;
    int64_t released_ns; /* when the streams, all idle and connected, could first have gone */
    int64_t first_released_ns;
    int64_t round_left;           /* requests of this round still to send */
    int64_t cycle;                /* see cycle_length; 0 until it is needed */
    int64_t holds_until_finished; /* the load goes on until this many have */
};

/* Sends what may be sent now, and returns when to call again at the latest. */
int64_t closed_loop_step(struct worker *worker, int64_t now_ns);
