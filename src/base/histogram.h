/* Durations to within 0.05%, in fixed memory. Two histograms merge by adding their counts. */
#pragma once

#include <stdint.h>

#include "base/clock.h"

/* Exact below 2,048 ns, then 1,024 buckets for each doubling, up to 19 hours. */
enum { HISTOGRAM_STEP_BITS = 10, HISTOGRAM_TOP_BITS = 46 };
enum { HISTOGRAM_BUCKETS = (HISTOGRAM_TOP_BITS - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS };

/* The exact count, sum and extremes of a set of durations. Zeroed, it is empty. */
struct tally {
    int64_t count, sum_ns, min_ns, max_ns;
};

struct histogram {
    struct tally tally;
    int64_t buckets[HISTOGRAM_BUCKETS];
};

static inline void tally_merge(struct tally *into, struct tally other) {
    if (!other.count)
        return;
    into->min_ns = into->count ? min_i64(into->min_ns, other.min_ns) : other.min_ns;
    into->max_ns = max_i64(into->max_ns, other.max_ns);
    into->sum_ns += other.sum_ns;
    into->count += other.count;
}

static inline void tally_add(struct tally *tally, int64_t ns) {
    tally_merge(tally, (struct tally){1, ns, ns, ns});
}

static inline uint16_t histogram_bucket_of(int64_t ns) {
    uint64_t value = (uint64_t)clamp_i64(ns, 0, (INT64_C(1) << HISTOGRAM_TOP_BITS) - 1);
    int shift = 63 - __builtin_clzll(value | 1U << HISTOGRAM_STEP_BITS) - HISTOGRAM_STEP_BITS;
    return (uint16_t)(((uint64_t)shift << HISTOGRAM_STEP_BITS) + (value >> shift));
}

/* The middle of a bucket. */
int64_t histogram_bucket_ns(int bucket);
/* Interpolates between ranks, as NumPy does. The histogram must not be empty. */
double histogram_quantile_ns(const struct histogram *histogram, double quantile);
