/* Every time in a recording is on the monotonic clock, in nanoseconds. 0 means "never happened". */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define NEVER_NS INT64_MAX

static inline int64_t timespec_to_ns(struct timespec t) { return t.tv_sec * NS_PER_S + t.tv_nsec; }

static inline struct timespec ns_to_timespec(int64_t ns) {
    return (struct timespec){ns / NS_PER_S, ns % NS_PER_S};
}

static inline double ns_to_ms(int64_t ns) { return (double)ns / 1e6; }
static inline double ns_to_s(int64_t ns) { return (double)ns / 1e9; }
static inline int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }

static inline int64_t clamp_i64(int64_t value, int64_t low, int64_t high) {
    return max_i64(low, min_i64(value, high));
}

int64_t clock_now_ns(void);
int64_t clock_thread_cpu_ns(void);
/* Unix time minus monotonic time. `now_ns` must be fresh: it is used to detect a clock step. */
int64_t clock_unix_offset_ns(int64_t now_ns);
/* When this thread last detected a step. A Unix time from before then cannot be converted. */
int64_t clock_last_step_ns(void);
void clock_sleep_ns(int64_t duration_ns);
