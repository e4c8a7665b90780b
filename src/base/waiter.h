/* Lets sequential code wait on an event loop, so that a signal or a dead server cuts any wait
 * short and the progress line keeps moving. One thread uses a waiter. */
#pragma once

#include <stdint.h>
#include <uv.h>

#include "base/error.h"

struct waiter {
    uv_loop_t loop;
    uv_timer_t deadline, ticker;
    uv_signal_t signals[3];
    bool halted; /* set it to end every wait */
    int signal;  /* the first one caught, or 0 */
    void (*tick)(void *context);
    void *tick_context;
};

bool waiter_init(struct waiter *waiter, struct error *err);
/* From now on INT, TERM and HUP halt the waiter. */
void waiter_catch_signals(struct waiter *waiter);
/* Runs the loop until `*done`, the deadline or a halt. Returns `*done`. */
bool waiter_wait(struct waiter *waiter, const bool *done, int64_t deadline_ns);
/* False if halted. */
bool waiter_sleep_until(struct waiter *waiter, int64_t deadline_ns);
void waiter_fini(struct waiter *waiter);

bool loop_init(uv_loop_t *loop, struct error *err);
/* Closes the handles that are left, and lets every close finish. */
void loop_fini(uv_loop_t *loop);
