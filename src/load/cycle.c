#include "load/cycle.h"

#include <math.h>

/* Enough to see the pattern, and few enough not to stall a loop of ten thousand streams. */
enum { MOST_SAMPLES = 67 };

/* How much the time for `length` finishes varied over the last lap. For a cycle, it does not. */
static double unevenness(const struct request_record *newest, int64_t streams, int64_t length) {
    int64_t samples = min_i64(streams, MOST_SAMPLES);
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < samples; i++) {
        const struct request_record *request = newest - i * streams / samples;
        double span_s = ns_to_s(request->done_ns - request[-length].done_ns);
        sum += span_s;
        squares += span_s * span_s;
    }
    return sum > 0 ? sqrt(fmax(0, squares * (double)samples / (sum * sum) - 1)) : INFINITY;
}

int64_t cycle_length(const struct point_recording *point, int64_t streams) {
    if ((int64_t)point->request_count < 3 * streams)
        return streams;
    const struct request_record *newest = &point->requests[point->request_count - 1];
    int64_t best = streams;
    double least = unevenness(newest, streams, streams) / 2; /* another must be clearly better */
    for (int64_t length = streams - 1; length > 1 && least > 0.002; length--) {
        double candidate = unevenness(newest, streams, length);
        if (candidate < least) {
            least = candidate;
            best = length;
        }
    }
    return best;
}
