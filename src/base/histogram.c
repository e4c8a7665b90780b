#include "base/histogram.h"

int64_t histogram_bucket_ns(int bucket) {
    int shift = (bucket >> HISTOGRAM_STEP_BITS) - 1;
    if (shift <= 0)
        return bucket;
    int64_t steps = bucket - (shift << HISTOGRAM_STEP_BITS);
    return (steps << shift) + (INT64_C(1) << (shift - 1));
}

static double value_at_rank_ns(const struct histogram *histogram, int64_t rank) {
    const struct tally *tally = &histogram->tally;
    if (rank >= tally->count - 1)
        return (double)tally->max_ns;
    int bucket = 0;
    for (int64_t seen = histogram->buckets[0]; seen <= rank; seen += histogram->buckets[bucket])
        bucket++;
    return (double)clamp_i64(histogram_bucket_ns(bucket), tally->min_ns, tally->max_ns);
}

double histogram_quantile_ns(const struct histogram *histogram, double quantile) {
    double rank = quantile * (double)(histogram->tally.count - 1);
    int64_t below = (int64_t)rank;
    double low = value_at_rank_ns(histogram, below), high = value_at_rank_ns(histogram, below + 1);
    return low + (high - low) * (rank - (double)below);
}
