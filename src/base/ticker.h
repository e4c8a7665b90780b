/* Calls a function at a steady pace on a thread of its own. */
#pragma once

#include <stdint.h>
#include <uv.h>

#include "base/error.h"

struct ticker {
    int64_t period_ns;
    void (*tick)(void *context);
    void (*leave)(void); /* optional: the last thing that the thread does */
    void *context;
    uv_thread_t thread;
    uv_mutex_t lock;
    uv_cond_t wake;
    bool running, stopping;
};

/* Set the first four fields beforehand. The first tick comes after one period. */
bool ticker_start(struct ticker *ticker, struct error *err);
/* Ticks once more, and returns when the thread has gone. */
void ticker_stop(struct ticker *ticker);
