#include "load/cycle.h"

#include <math.h>

/* Enough to see the pattern, and few enough not to stall a loop of ten thousand streams. */
enum { MOST_SAMPLES = 67 };

/* How much the time for `length` finishes varied over the last `streams` finishes. It is 0 for a
 * cycle. */
static double unevenness(const int64_t *finishes_ns, int64_t newest, int64_t streams,
                         int64_t length) {
    int64_t room = cycle_ring_size(streams), samples = min_i64(streams, MOST_SAMPLES);
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < samples; i++) {
        int64_t finish = newest - i * streams / samples;
        double span_s = ns_to_s(finishes_ns[finish % room] - finishes_ns[(finish - length) % room]);
        sum += span_s;
        squares += span_s * span_s;
    }
    return sum > 0 ? sqrt(fmax(0, squares * (double)samples / (sum * sum) - 1)) : INFINITY;
}

int64_t cycle_length(const int64_t *finishes_ns, int64_t finished, int64_t streams) {
    if (finished < 3 * streams)
        return streams;
    int64_t best = streams;
    /* Any other length must be clearly better. */
    double least = unevenness(finishes_ns, finished - 1, streams, streams) / 2;
    for (int64_t length = streams - 1; length > 1 && least > 0.002; length--) {
        double candidate = unevenness(finishes_ns, finished - 1, streams, length);
        if (candidate < least) {
            least = candidate;
            best = length;
        }
    }
    return best;
}
