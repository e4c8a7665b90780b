/* The state of the pacers with a fixed number of streams. A stream has one request in flight. At a
 * concurrency each sends again as soon as it is free, and in a batch all send together. */
#pragma once

#include "load/batch_round.h"
#include "load/overlap.h"

struct scheduler;
struct worker_part;

struct closed_loop {
    bool is_released; /* from the barrier */
    int64_t first_released_ns;
    int64_t *finishes_ns;         /* a ring of the latest, for cycle_length */
    int64_t cycle;                /* 0 until it is needed */
    int64_t holds_until_finished; /* the load goes on until this many requests have finished */
    bool may_overlap;
    bool has_answered_openers, is_disturbed, openers_lack_context; /* see follow_staggered_start */
    bool edges_are_starts; /* of requests; otherwise the window's edges are their ends */
    struct batch_round round;
};

/* A worker's part of a closed loop. */
struct closed_part {
    int64_t *freed_ns; /* a ring of when each idle stream became so */
    int64_t freed_count, taken_count;
    struct overlap overlap;
    int64_t round_number, round_sent; /* its latest round, and the requests that it sent there */
};

/* The model has finished, and the reply has not ended. Returns whether the request's stream
 * overlaps. For any kind of load; it needs no lock. */
bool closed_loop_note_finish_reason(const struct scheduler *scheduler, struct worker_part *part,
                                    int64_t sent_ns, int64_t first_ns, int64_t at_ns);
/* How many more times each stream must send before the window closes: infinite until that is known,
 * and 0 for any other load. */
double closed_loop_rounds_left(const struct scheduler *scheduler);
