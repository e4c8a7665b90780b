/* A stretch of time on the recording's clock. */
#pragma once

#include "base/clock.h"

struct period {
    int64_t from_ns, to_ns;
};

static inline int64_t period_ns(struct period period) { return period.to_ns - period.from_ns; }

/* Below 0 if they lie apart. */
static inline int64_t period_shared_ns(struct period a, struct period b) {
    return min_i64(a.to_ns, b.to_ns) - max_i64(a.from_ns, b.from_ns);
}
