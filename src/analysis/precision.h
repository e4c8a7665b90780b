/* Follows a point's measured requests as they finish, and says when its figures are precise enough.
 * It takes fixed memory, and a few microseconds per answer. */
#pragma once

#include "analysis/batching.h"

struct precision_batch {
    int64_t finished, first_start_ns;
    struct latency_sums cycles;
    double tokens, tpot_sum_ms, tpot_count;
};

/* Zeroed, it has seen nothing. */
struct precision_tracker {
    struct precision_batch batches[MOST_BATCHES];
    int doublings; /* a batch holds 2 to this power of requests */
};

/* `ordinal` is the request's place among the measured ones, by the order of starting, from 0. */
void precision_add(struct precision_tracker *tracker, const struct point_spec *spec,
                   int64_t ordinal, const struct request_record *request);
/* The larger of the relative margins of mean TPOT and of the time per token, which a closed loop's
 * throughput follows. It goes by the requests before the first unfinished one, with an allowance
 * for those in flight, and is infinite until those are enough to judge by. */
double precision_so_far(const struct precision_tracker *tracker, const struct point_spec *spec);
