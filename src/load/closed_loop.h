/* A fixed number of streams. Each sends again as soon as it is free, or, in a batch, all together.
 */
#pragma once

#include "recording/records.h"

struct conductor;
struct worker;

struct closed_loop {
    bool released;
    int64_t first_released_ns;
    int64_t round_size, round_unsent;
    int64_t *finishes_ns;         /* a ring of the latest, for cycle_length */
    int64_t cycle;                /* 0 until it is needed */
    int64_t holds_until_finished; /* the load goes on until this many have */
};

enum { SURE_HELD_UP = 2 };

/* A worker's part of it. */
struct closed_share {
    int64_t streams, round_left;
    int64_t *freed_ns; /* a ring of when each idle stream became so */
    int64_t freed_count, taken_count;
    int64_t overlapping; /* replies that have finished and not ended, whose streams have gone on */
    int64_t first_overlap_ns, ttft_before_overlap_ns;
    int held_up; /* requests in a row that an overlap delayed */
    bool has_overlapped;
};

/* Sends what may be sent now, and returns when to call again at the latest. */
int64_t closed_loop_step(struct conductor *conductor, struct worker *worker, int64_t now_ns);
void closed_loop_note_finished(struct conductor *conductor, const struct request_record *request);
/* Whether a stream may send again at a finish reason, while that reply's usage is still to come. */
bool closed_loop_may_overlap(const struct conductor *conductor);
void closed_share_note_freed(struct closed_share *share, int64_t at_ns);
