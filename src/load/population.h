/* How many sessions are live at a rate. By Little's law that is the rate times a session's time,
 * which grows with the load. It could take an hour to get there, so the warm-up adds the sessions
 * that are missing, in rounds. */
#pragma once

#include "load/joining.h"

/* Zeroed but for the rate, it has not begun. */
struct population {
    double rate_per_s;
    double expected; /* how many would be live but for chance */
    int64_t round_start_ns;
    /* In this round. */
    double finished, latencies_s, waits_s, later_tokens;
    int rounds, fruitless_rounds;
    double best_per_s,
        best_live; /* the most sessions per second that a round showed, and with what */
    bool is_settled, is_overloaded;
};

void population_begin_round(struct population *population, int64_t now_ns);
void population_note(struct population *population, const struct request_record *request);
/* Ends the round if it is long enough, and corrects the pace. Returns how many sessions to join. */
int64_t population_review(struct population *population, struct joinings *joinings, int64_t live,
                          int64_t in_flight, int64_t now_ns);
