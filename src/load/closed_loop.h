/* A fixed number of streams. Each sends again as soon as it is free, or, in a batch, all together.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct worker;
struct stream;

struct closed_loop {
    bool connecting, released;
    int64_t released_ns; /* when the streams, all idle and connected, could first have gone */
    int64_t round_left;  /* requests of this round still to send */
    int64_t cycle, holds_until_finished;
    /* Of a batch's current round: */
    int32_t round;
    int64_t decoding;                      /* requests that have had their first output */
    int64_t all_decoding_ns, first_end_ns; /* between these, every request was decoding */
    int64_t latest_first_ns, round_start_weight;
    bool intruder_is_due;
};

/* Sends what may be sent now, and returns when to call again at the latest. */
int64_t closed_loop_step(struct worker *worker, int64_t now_ns);
/* A stream of a batch has had its first output, or has ended. The second fills in its record. */
void closed_loop_note_first_output(struct worker *worker, const struct stream *stream);
void closed_loop_note_end(struct worker *worker, struct stream *stream);
