#include "load/arrivals.h"

#include <math.h>

void arrivals_init(struct arrivals *arrivals, double rate_per_s, double shape, uint64_t seed,
                   int64_t origin_ns) {
    *arrivals = (struct arrivals){.due_ns = origin_ns,
                                  .origin_ns = origin_ns,
                                  .rate_per_s = rate_per_s,
                                  .shape = shape,
                                  .random = random_stream(seed, UINT64_MAX)};
}

void arrivals_advance(struct arrivals *arrivals) {
    arrivals->number++;
    if (arrivals->trace)
        arrivals->gaps = (double)trace_due_ns(arrivals->trace, arrivals->number) / 1e9;
    else
        arrivals->gaps +=
            isinf(arrivals->shape) ? 1 : random_gamma(&arrivals->random, arrivals->shape);
    arrivals->due_ns = arrivals->origin_ns + llround(arrivals->gaps * 1e9 / arrivals->rate_per_s);
}

void arrivals_fit(struct arrivals *arrivals, int64_t count) {
    struct arrivals ahead = *arrivals;
    for (int64_t i = 1; i < count; i++)
        arrivals_advance(&ahead);
    if (ahead.gaps > 0)
        arrivals->rate_per_s *= ahead.gaps / (double)count;
}
