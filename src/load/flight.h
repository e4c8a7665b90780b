/* What the scheduler knows of a request while it is in flight. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct flight {
    int64_t id, start_ns; /* as in its record */
    int64_t ordinal;      /* among the measured requests, from 0; otherwise -1 */
    int32_t prompt_tokens,
        output_tokens; /* an estimate, and what it asks for; below 1 if unknown */
    bool is_opener;
    /* Its worker writes these without the lock. The times are 0 until it has had output. */
    _Atomic int64_t first_ns, last_ns, token_estimate;
    atomic_bool is_lost; /* its worker is to give it up */
    TAILQ_ENTRY(flight) place;
};

/* In the order of starting. */
TAILQ_HEAD(flights, flight);
