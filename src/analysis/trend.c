#include "analysis/trend.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/figures.h"
#include "base/memory.h"

/* Neighbouring requests are correlated, so a change must also exceed the spread between blocks.
 * That has only three degrees of freedom, so its t must be large. */
static const double least_t = 10, least_z = 5, least_change = 0.2, least_change_ms = 2;

struct timed {
    int64_t start_ns;
    double value_ms;
};

static int by_start(const void *left, const void *right) {
    const struct timed *a = left, *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static struct trend trend_of_sorted(const struct timed *requests, size_t count) {
    struct trend trend = {.known = true};
    double squares = 0;
    for (size_t block = 0; block < TREND_BLOCKS; block++) {
        size_t from = count * block / TREND_BLOCKS, to = count * (block + 1) / TREND_BLOCKS;
        for (size_t i = from; i < to; i++)
            trend.mean_ms[block] += requests[i].value_ms / (double)(to - from);
        for (size_t i = from; i < to; i++)
            squares += pow(requests[i].value_ms - trend.mean_ms[block], 2);
    }
    trend.span_ms = ns_to_ms(requests[count - 1].start_ns - requests[0].start_ns);
    if (count > TREND_BLOCKS)
        trend.noise_ms =
            sqrt(squares / (double)(count - TREND_BLOCKS) * TREND_BLOCKS / (double)count);
    return trend;
}

struct trend trend_of(const struct point_recording *point, enum figure figure) {
    struct timed *requests = resize(NULL, point->requests.count, sizeof *requests);
    size_t count = 0;
    FOR_EACH_REQUEST (request, point) {
        if (record_is_measured_ok(request) && !isnan(figure_of(figure, request)))
            requests[count++] = (struct timed){request->start_ns, figure_of(figure, request)};
    }
    qsort(requests, count, sizeof *requests, by_start);
    /* A whole window is meant to hold its opening burst and its drain. */
    bool has_edges = point->spec.kind == LOAD_CONCURRENCY && point->spec.window == WINDOW_WHOLE;
    size_t edge = has_edges && point->spec.load > 1 ? (size_t)point->spec.load : 0;
    struct trend trend = {0};
    if (count >= 2 * edge + TREND_BLOCKS)
        trend = trend_of_sorted(requests + edge, count - 2 * edge);
    free(requests);
    return trend;
}

/* Fits mean = level + change * shape, where `shape` runs from 0 to 1. */
static bool fits(const struct trend *trend, const double shape[TREND_BLOCKS], double *from_ms,
                 double *to_ms) {
    double mean_shape = 0, mean_ms = 0, spread = 0, change_ms = 0, residuals = 0;
    for (int i = 0; i < TREND_BLOCKS; i++) {
        mean_shape += shape[i] / TREND_BLOCKS;
        mean_ms += trend->mean_ms[i] / TREND_BLOCKS;
    }
    for (int i = 0; i < TREND_BLOCKS; i++) {
        spread += pow(shape[i] - mean_shape, 2);
        change_ms += (shape[i] - mean_shape) * trend->mean_ms[i];
    }
    change_ms /= spread;
    *from_ms = mean_ms - change_ms * mean_shape;
    *to_ms = *from_ms + change_ms;
    for (int i = 0; i < TREND_BLOCKS; i++)
        residuals += pow(trend->mean_ms[i] - *from_ms - change_ms * shape[i], 2);
    double chance_ms =
        fmax(least_t * sqrt(residuals / (TREND_BLOCKS - 2)), least_z * trend->noise_ms);
    return fabs(change_ms) > fmax(least_change * fmin(*from_ms, *to_ms), least_change_ms) &&
           fabs(change_ms) > chance_ms / sqrt(spread);
}

bool trend_drifts(const struct trend *trend, double *from_ms, double *to_ms) {
    static const double shapes[][TREND_BLOCKS] = {
        {0, 1, 1, 1, 1},   {0, 0, 1, 1, 1},   {0, 0, 0, 1, 1},   {0, 0, 0, 0, 1},
        {0, 0.5, 1, 1, 1}, {0, 0, 0.5, 1, 1}, {0, 0, 0, 0.5, 1}, {0, 0.25, 0.5, 0.75, 1}};
    for (size_t i = 0; trend->known && i < COUNT_OF(shapes); i++)
        if (fits(trend, shapes[i], from_ms, to_ms))
            return true;
    return false;
}

bool trend_keeps_rising(const struct trend *trend) {
    for (int i = 1; i < TREND_BLOCKS; i++)
        if (trend->mean_ms[i] <= trend->mean_ms[i - 1])
            return false;
    return trend->mean_ms[TREND_BLOCKS - 1] > 1.5 * trend->mean_ms[0];
}

double trend_slope(const struct trend *trend) {
    double rise_ms = trend->mean_ms[TREND_BLOCKS - 1] - trend->mean_ms[0];
    return trend->known && rise_ms > least_z * trend->noise_ms
               ? rise_ms / (trend->span_ms * (TREND_BLOCKS - 1) / TREND_BLOCKS)
               : 0;
}
