/* A one-shot timer with an absolute deadline in nanoseconds; libuv's are in milliseconds. */
#pragma once

#include <stdint.h>
#include <uv.h>

#include "base/error.h"

struct alarm {
    uv_poll_t poll;
    int fd;
    int64_t deadline_ns;
    bool rang;
};

/* Ringing only ends the loop's wait. The owner then looks at the clock and sets it again. */
bool alarm_init(struct alarm *alarm, uv_loop_t *loop, struct error *err);
/* Makes the alarm ring at `deadline_ns` or sooner. Call it before each wait. */
void alarm_ring_by(struct alarm *alarm, int64_t deadline_ns);
/* The loop must run once more before the alarm's memory is reused. */
void alarm_fini(struct alarm *alarm);
