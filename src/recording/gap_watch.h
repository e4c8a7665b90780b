/* Lets another thread see whether the streams were held up while it did something. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct gap_watch {
    _Atomic int64_t longest_ns; /* between two outputs of a stream, since it was last taken */
    _Atomic int64_t usual_ns;
};

/* If two workers race, one long gap is lost, but the other is kept. */
static inline void gap_watch_note(struct gap_watch *watch, int64_t gap_ns) {
    if (gap_ns > atomic_load_explicit(&watch->longest_ns, memory_order_relaxed))
        atomic_store_explicit(&watch->longest_ns, gap_ns, memory_order_relaxed);
}

static inline int64_t gap_watch_take(struct gap_watch *watch) {
    return atomic_exchange(&watch->longest_ns, 0);
}
