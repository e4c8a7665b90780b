/* What the scheduler knows of a request while it is in flight. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "recording/request_record.h"

struct flight {
    int64_t id, start_ns; /* as in its record */
    int64_t ordinal;      /* among the measured requests, from 0; otherwise -1 */
    int32_t prompt_tokens,
        output_tokens; /* an estimate, and what it asks for; below 1 if unknown */
    int64_t sent_ns;
    uint8_t request_class;
    bool is_opener;
    /* It has had no output for far longer than is usual, while later requests were answered. The
     * point keeps no load on for it, since that load may be what starves it. */
    bool is_overdue;
    /* Its worker writes these without the lock. The times are 0 until it has had output. */
    _Atomic int64_t first_ns, last_ns, token_estimate;
    atomic_bool is_lost; /* its worker is to give it up */
    TAILQ_ENTRY(flight) place;
};

/* In the order of starting. */
TAILQ_HEAD(flights, flight);

/* What the finished requests say about those in flight. Zeroed, there are none. */
struct answers {
    int64_t latest_end_ns;
    /* Of those that succeeded. */
    int64_t latest_id, latest_sent_ns, longest_wait_ns;
    double latency_ns, output_tokens; /* sums */
    double most_prompt_tokens, most_output_tokens;
    double estimated_tokens, counted_tokens;
    bool are_streamed;
};

void answers_add(struct answers *answers, const struct flight *flight,
                 const struct request_record *request);
double flight_tokens_made(const struct flight *flight, const struct answers *answers);
/* Returns how many measured requests have become overdue. It also marks as lost those that are
 * still unanswered after the whole server has been silent for `silence_limit_ns`, and for as long
 * as all their tokens could take. With a limit of 0, none is ever lost. */
int64_t flights_mark_overdue(struct flights *flights, const struct answers *answers,
                             int64_t silence_limit_ns, int64_t now_ns);
/* The most that any measured request has still to make, unless it is overdue. */
double flights_measured_tokens_left(const struct flights *flights, const struct answers *answers);
