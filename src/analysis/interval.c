#include "analysis/interval.h"

#include "analysis/stats.h"

/* With more swings the t quantile hardly falls, and a slow drift would be diluted. */
enum { MOST_SWINGS = 16 };

/* A queue's rare busy spells give an open loop's means a longer tail than a sample shows. */
static const double open_loop_allowance = 1.1;

/* The variance per batch that the `swings` slowest cosines show. With all count - 1 of them it is
 * the sample variance. This is the equal-weighted cosine estimator, whose errors follow Student's
 * t. */
static double slow_variance(const double *residuals, size_t count, size_t swings) {
    double power = 0;
    for (size_t swing = 1; swing <= swings; swing++) {
        /* Each cosine follows from the two before it. */
        double step = M_PI * (double)swing / (double)count, factor = 2 * cos(step);
        double previous = cos(step / 2), cosine = previous, sum = 0;
        for (size_t i = 0; i < count; i++) {
            sum += residuals[i] * cosine;
            double next = factor * cosine - previous;
            previous = cosine;
            cosine = next;
        }
        power += 2 * sum * sum / (double)count;
    }
    return power / (double)swings;
}

/* A request averages the server's luck over its latency, which damps the faster cosines. */
static double damping(size_t swings, struct dependence dependence) {
    if (dependence.is_open_loop)
        return 1;
    double angle = M_PI_2 * fmin((double)(swings + 1) / dependence.independent_swings, 1);
    return angle > 0 ? pow(sin(angle) / angle, 1.5) : 1;
}

/* Cox's upper bound for the mean of a log-normal distribution, which allows for its unseen tail.
 * NaN unless every value is above 0. */
static double log_normal_high(double mean, const double *residuals, size_t count) {
    double logs[MOST_BATCHES], sum = 0, squares = 0, n = (double)count;
    for (size_t i = 0; i < count; i++) {
        logs[i] = mean + residuals[i] > 0 ? log(mean + residuals[i]) : NAN;
        sum += logs[i];
    }
    for (size_t i = 0; i < count; i++)
        squares += (logs[i] - sum / n) * (logs[i] - sum / n);
    double variance = squares / (n - 1),
           error = sqrt(variance / n + variance * variance / (2 * (n - 1)));
    return exp(sum / n + variance / 2 + student_t((int64_t)count - 1) * error);
}

static void set_margin(struct estimate *estimate, const double *residuals, size_t count,
                       struct dependence dependence) {
    double n = (double)count, squares = 0, cubes = 0;
    for (size_t i = 0; i < count; i++) {
        squares += residuals[i] * residuals[i];
        cubes += residuals[i] * residuals[i] * residuals[i];
    }
    estimate->margin = 0;
    if (squares == 0)
        return;
    size_t swings = (size_t)fmax(1, fmin(dependence.independent_swings, fmin(MOST_SWINGS, n - 1)));
    double variance = squares / (n - 1), slow = slow_variance(residuals, count, swings);
    double margin = fmax(student_t((int64_t)swings) * sqrt(slow / n) / damping(swings, dependence),
                         student_t((int64_t)count - 1) * sqrt(variance / n));
    /* Student's t is too narrow for skewed values, by an amount that falls with the square root of
     * their number. */
    double skew = fabs(cubes / n) / pow(squares / n, 1.5),
           independent = fmax(1, n * fmin(1, variance / slow));
    margin *= 1 + (0.8 * skew + dependence.latency_spread) / sqrt(independent);
    estimate->margin = dependence.is_open_loop ? open_loop_allowance * margin : margin;
    estimate->inflation = pow(estimate->margin / NORMAL_POINT, 2) * n / variance;
}

struct estimate ratio_estimate(const struct ratio_series *series, struct dependence dependence) {
    double numerator = 0, denominator = 0, residuals[MOST_BATCHES];
    size_t count = 0;
    bool has_zero = false;
    for (size_t i = 0; i < MOST_BATCHES; i++) {
        has_zero |= series->denominators[i] > 0 && series->numerators[i] == 0;
        numerator += series->denominators[i] > 0 ? series->numerators[i] : 0;
        denominator += series->denominators[i];
        count += series->denominators[i] > 0;
    }
    double value = ratio(numerator, denominator);
    struct estimate estimate = {value, NAN, NO_INTERVAL, 1};
    if (count < 2)
        return estimate;
    for (size_t i = 0, used = 0; i < MOST_BATCHES; i++) {
        if (!(series->denominators[i] > 0))
            continue;

        residuals[used++] =
            (series->numerators[i] - value * series->denominators[i]) * (double)count / denominator;
    }
    set_margin(&estimate, residuals, count, dependence);
    double high = value > 0 ? value * exp(estimate.margin / value) : value + estimate.margin;
    /* Rounding can leave a batch of 0 just above it, and its logarithm would swamp the rest. */
    if (!has_zero)
        high = fmax(high, log_normal_high(value, residuals, count));
    estimate.interval =
        (struct interval){fmax(value - estimate.margin, 0), isfinite(high) ? high : NAN};
    return estimate;
}

struct interval share_interval(double share, double count) {
    double pull = NORMAL_POINT * NORMAL_POINT / count, centre = (share + pull / 2) / (1 + pull);
    double margin = sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull);
    if (!(count > 0 && share >= 0))
        return NO_INTERVAL;
    return (struct interval){fmax(fmin(centre - margin, share), 0),
                             fmin(fmax(centre + margin, share), 1)};
}

struct interval quantile_range(double quantile, double count) {
    struct interval range = share_interval(quantile, count);
    /* By chance alone, every value may lie on one side of the true quantile. */
    if (pow(1 - quantile, count) > 0.025)
        range.low = NAN;
    if (pow(quantile, count) > 0.025)
        range.high = NAN;
    return range;
}

double interval_relative_margin(struct interval interval, double value) {
    if (isnan(interval.low) || isnan(interval.high))
        return NAN;
    return ratio(fmax(interval.high - value, value - interval.low), value);
}

struct interval interval_rescaled(struct interval source, double source_value, double value,
                                  int power) {
    if (power > 0)
        return (struct interval){value * ratio(source.low, source_value),
                                 value * ratio(source.high, source_value)};
    return (struct interval){value * ratio(source_value, source.high),
                             value * ratio(source_value, source.low)};
}
