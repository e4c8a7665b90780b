#include "base/clock.h"

#include <stdlib.h>

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_to_ns(now);
}

int64_t clock_now_ns(void) { return read_clock(CLOCK_MONOTONIC); }

int64_t clock_thread_cpu_ns(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

/* Reads Unix time between two monotonic readings. We can be preempted, so the closest pair wins. */
static int64_t measure_unix_offset_ns(void) {
    int64_t offset_ns = 0, tightest_ns = NEVER_NS;
    for (int attempt = 0; attempt < 4; attempt++) {
        int64_t before_ns = clock_now_ns();
        int64_t unix_ns = read_clock(CLOCK_REALTIME);
        int64_t width_ns = clock_now_ns() - before_ns;
        if (width_ns < tightest_ns) {
            tightest_ns = width_ns;
            offset_ns = unix_ns - before_ns - width_ns / 2;
        }
    }
    return offset_ns;
}

static _Thread_local int64_t last_step_ns;

int64_t clock_last_step_ns(void) { return last_step_ns; }

int64_t clock_unix_offset_ns(int64_t now_ns) {
    /* NTP slews both clocks alike, so the offset changes only when the clock is stepped. */
    static _Thread_local int64_t offset_ns;
    if (llabs(read_clock(CLOCK_REALTIME) - now_ns - offset_ns) > 5 * NS_PER_US) {
        int64_t old_ns = offset_ns;
        offset_ns = measure_unix_offset_ns();
        if (old_ns && llabs(offset_ns - old_ns) > 50 * NS_PER_US)
            last_step_ns = clock_now_ns();
    }
    return offset_ns;
}

void clock_sleep_ns(int64_t duration_ns) {
    struct timespec duration = ns_to_timespec(duration_ns);
    nanosleep(&duration, NULL);
}
