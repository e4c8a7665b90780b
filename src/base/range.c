#include "base/range.h"

#include <math.h>

#include "base/clock.h"

enum { HALVINGS = 36 };

/* The logarithm of an amount, in standard deviations from its centre. */
static double standardised(struct range range, double amount) {
    return (log(amount) - range.log_centre) / range.log_width;
}

/* The standard normal's share between two points, taken from the tail that keeps its digits. */
static double mass(double low, double high) {
    return low > 0 ? (erfc(low * M_SQRT1_2) - erfc(high * M_SQRT1_2)) / 2
                   : (erfc(-high * M_SQRT1_2) - erfc(-low * M_SQRT1_2)) / 2;
}

/* The mean of the amount to this power, within the bounds. */
static double moment(struct range range, double power) {
    double low = standardised(range, range.min - 0.5), high = standardised(range, range.max + 0.5);
    double shift = power * range.log_width;
    return exp(power * range.log_centre + shift * shift / 2) * mass(low - shift, high - shift) /
           mass(low, high);
}

double range_drawn_deviation(struct range range) {
    return sqrt(fmax(moment(range, 2) - pow(moment(range, 1), 2), 0));
}

static double unbounded_log_width(struct range range) {
    return sqrt(log1p(pow((double)range.deviation / range.mean, 2)));
}

static void fit_mean(struct range *range) {
    const double most_widths = 12;
    double low = log(range->mean) - most_widths * range->log_width,
           high = log(range->mean) + most_widths * range->log_width;
    for (int i = 0; i < HALVINGS; i++) {
        range->log_centre = (low + high) / 2;
        *(moment(*range, 1) < range->mean ? &low : &high) = range->log_centre;
    }
}

struct range range_within(struct range range, int64_t least, int64_t most) {
    if (!range.deviation)
        return range;
    range.min = (int32_t)clamp_i64(least, range.min, range.mean);
    range.max = (int32_t)clamp_i64(most, range.mean, range.max);
    double low = unbounded_log_width(range), high = 2 * low;
    for (int i = 0; i < HALVINGS; i++) {
        range.log_width = (low + high) / 2;
        fit_mean(&range);
        *(range_drawn_deviation(range) < range.deviation ? &low : &high) = range.log_width;
    }
    return range;
}

struct range range_log_normal(int32_t mean, int32_t deviation) {
    const double one_in_a_thousand = 3.09;
    struct range range = {1, MAX_LENGTH_TOKENS, mean, .deviation = deviation};
    if (!deviation)
        return (struct range){mean, .max = mean};
    double width = unbounded_log_width(range), median = mean * exp(-width * width / 2),
           reach = exp(one_in_a_thousand * width);
    return range_within(range, (int64_t)floor(median / reach), (int64_t)ceil(median * reach));
}

struct range range_narrowest(struct range range) {
    if (!range.deviation)
        return range;
    return (struct range){
        (int32_t)max_i64(range.min, max_i64(range.mean - range.deviation, range.mean / 2)),
        .max = (int32_t)min_i64(range.max, range.mean + range.deviation)};
}

int32_t range_quantile(struct range range, double share) {
    if (!range.deviation)
        return (int32_t)fmin(range.min + share * (range.max - range.min + 1), range.max);
    double lowest = standardised(range, range.min - 0.5),
           wanted = share * mass(lowest, standardised(range, range.max + 0.5));
    while (range.min < range.max) {
        int32_t middle = (range.min + range.max) / 2;
        if (mass(lowest, standardised(range, middle + 0.5)) < wanted)
            range.min = middle + 1;
        else
            range.max = middle;
    }
    return range.min;
}

void range_add_text(struct range range, struct buf *out) {
    if (range.deviation)
        buf_printf(out, "%d~%d", range.mean, range.deviation);
    else if (range.max)
        buf_printf(out, range.max > range.min ? "%d-%d" : "%d", range.min, range.max);
}
