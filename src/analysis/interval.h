/* 95% intervals from requests that are not independent. docs/precision.md has the method.
 *
 * Requests that are in flight together share the server's luck. They are therefore put into
 * batches in the order of starting, and the error of a mean is judged from the batches' slow
 * swings alone. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A bound is NaN if the data cannot give it. */
struct interval {
    double low, high;
};

#define NO_INTERVAL ((struct interval){NAN, NAN})

/* The two-sided 95% point of the normal distribution. */
#define NORMAL_POINT 1.96

enum { MOST_BATCHES = 64 };

/* What the requests' times say of how far they depend on each other. */
struct dependence {
    double independent_swings; /* how many the period has room for; infinite with no overlap */
    double latency_spread;     /* the coefficient of variation, which shows a long tail */
    bool is_open_loop;
};

/* The sums of each batch, for a figure that is one sum over another. A mean's denominator is 1. */
struct ratio_series {
    double numerators[MOST_BATCHES], denominators[MOST_BATCHES];
};

static inline void ratio_series_add(struct ratio_series *series, size_t batch, double numerator,
                                    double denominator) {
    series->numerators[batch] += numerator;
    series->denominators[batch] += denominator;
}

struct estimate {
    double value, margin;     /* the margin is half of a symmetric interval, or NaN */
    struct interval interval; /* of a positive quantity: it allows for a tail not seen yet */
    double inflation;         /* the variance, over that of as many independent batches */
};

/* Batches whose denominator is 0 are left out. */
struct estimate ratio_estimate(const struct ratio_series *series, struct dependence dependence);
/* Wilson's interval for a share of `count` independent trials. */
struct interval share_interval(double share, double count);
/* The quantiles between which the true `quantile` lies, given `count` independent values. */
struct interval quantile_range(double quantile, double count);

/* The larger distance from `value` to a bound, as a share of `value`. NaN if a bound is missing. */
double interval_relative_margin(struct interval interval, double value);
/* The interval of a figure that is `value` where `source` is `source_value`, and that is
 * proportional to the source's `power`: 1 or -1. */
struct interval interval_rescaled(struct interval source, double source_value, double value,
                                  int power);
