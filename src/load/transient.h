/* Tells whether a window opened too early: whether its first requests were far slower than those
 * since, as when a server compiles kernels for a new batch size. */
#pragma once

#include "recording/request_record.h"

enum { TRANSIENT_BATCHES = 64 };

/* A request's time per output token and its wait for output, and the lengths that may explain them.
 */
enum transient_signal { SIGNAL_TPOT, SIGNAL_WAIT, SIGNAL_INPUT, SIGNAL_OUTPUT, TRANSIENT_SIGNALS };

struct transient_batch {
    double sums[TRANSIENT_SIGNALS], counts[TRANSIENT_SIGNALS];
};

/* Zeroed, it has seen nothing. */
struct transient {
    struct transient_batch batches[TRANSIENT_BATCHES];
    int doublings; /* a batch holds 2 to this power of requests */
};

/* `ordinal` is the request's place among the measured ones. */
void transient_add(struct transient *transient, int64_t ordinal,
                   const struct request_record *request);
/* How many times slower the window's start was, or 0 if it was no transient. It was none if any
 * part of the warm-up was fast. Random arrivals make slow spells of their own, so they need a
 * larger difference. */
double transient_slowdown(const struct transient *window, const struct transient *warmup,
                          bool is_open_loop);
