#include "gate/change.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/stats.h"
#include "base/memory.h"

/* The chance that noise alone takes any of the comparisons beyond one end of its interval. */
static const double false_alarm_chance = 0.01;
/* The chance that the truth lies beyond one of the likely bounds. */
static const double miss_chance = 0.05;

double change_mean_of(const json_t *values) {
    size_t count = json_array_size(values);
    double *numbers = alloc_zeroed(count + 1, sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = json_number_value(json_array_get(values, i));
    double mean = mean_of_repeats(numbers, count);
    free(numbers);
    return mean;
}

struct moments {
    double count, mean, squares; /* the squares are of the distances from the mean */
};

static void moments_add(struct moments *moments, double value) {
    double distance = value - moments->mean;
    moments->mean += distance / ++moments->count;
    moments->squares += distance * (value - moments->mean);
}

struct draw_pair {
    double draw;
    struct moments sides[2]; /* the baseline's, and the run's */
};

struct draw_pairs {
    struct draw_pair *items;
    size_t count;
};

static void add_side(struct draw_pairs *pairs, int which, struct repeated side) {
    for (size_t i = 0; i < json_array_size(side.values); i++) {
        double value = json_number_value(json_array_get(side.values, i)),
               draw = json_number_value(json_array_get(side.draws, i));
        size_t place = 0;
        while (place < pairs->count && pairs->items[place].draw != draw)
            place++;
        if (place == pairs->count)
            APPEND(pairs->items, pairs->count) = (struct draw_pair){.draw = draw};
        moments_add(&pairs->items[place].sides[which], value);
    }
}

/* Only the draws that both sides have. The caller frees the items. */
static struct draw_pairs pairs_of(struct repeated baseline, struct repeated measured) {
    struct draw_pairs pairs = {0};
    add_side(&pairs, 0, baseline);
    add_side(&pairs, 1, measured);
    size_t shared = 0;
    for (size_t i = 0; i < pairs.count; i++)
        if (pairs.items[i].sides[0].count > 0 && pairs.items[i].sides[1].count > 0)
            pairs.items[shared++] = pairs.items[i];
    pairs.count = shared;
    return pairs;
}

static double relative_squares(struct moments moments, double level) {
    if (!(level > 0))
        return 0;
    return (moments.squares + moments.count * pow(moments.mean - level, 2)) / (level * level);
}

struct ratio_fit {
    double baseline, measured, factor;
    double error; /* the standard error of the factor's logarithm */
    int64_t degrees;
};

/* Each draw has a level of its own, and the run is one factor above it. Noise grows with a figure,
 * so both sides pool their relative spread, which also serves where one has a single repeat. */
static struct ratio_fit fit_ratio(struct repeated baseline, struct repeated measured) {
    struct draw_pairs pairs = pairs_of(baseline, measured);
    const struct draw_pair *end = pairs.items + pairs.count;
    struct ratio_fit fit = {.degrees = -1};
    for (const struct draw_pair *pair = pairs.items; pair < end; pair++) {
        fit.baseline += pair->sides[0].mean / (double)pairs.count;
        fit.measured += pair->sides[1].mean / (double)pairs.count;
        fit.degrees += llround(pair->sides[0].count + pair->sides[1].count) - 1;
    }
    fit.factor = fit.measured == fit.baseline ? 1 : fit.measured / fit.baseline;
    double squares = 0, weights = 0;
    for (const struct draw_pair *pair = pairs.items; pair < end; pair++) {
        struct moments before = pair->sides[0], now = pair->sides[1];
        double level = (before.count * (fit.baseline > 0 ? before.mean / fit.baseline : 1) +
                        now.count * (fit.measured > 0 ? now.mean / fit.measured : 1)) /
                       (before.count + now.count);
        squares += relative_squares(before, level * fit.baseline) +
                   relative_squares(now, level * fit.measured);
        weights += pow(level / (double)pairs.count, 2) * (1 / before.count + 1 / now.count);
    }
    fit.error = sqrt(squares / (double)fit.degrees * weights);
    free(pairs.items);
    return fit;
}

/* Narrows the bounds to those that the fit passes with this chance each. */
static void narrow(const struct ratio_fit *fit, double chance, double *low, double *high) {
    double margin = student_t_above(fit->degrees, chance) * fit->error;
    *low = fmax(*low, fit->factor * exp(-margin) - 1);
    *high = fmin(*high, fit->factor * exp(margin) - 1);
}

static struct moments moments_of(const json_t *values) {
    struct moments moments = {0};
    for (size_t i = 0; i < json_array_size(values); i++)
        moments_add(&moments, json_number_value(json_array_get(values, i)));
    return moments;
}

/* As a share of the mean. NaN for one repeat. */
static double deviation_of(struct moments moments) {
    return ratio(sqrt(ratio(moments.squares, moments.count - 1)), moments.mean);
}

/* Where one side has nearly all of the spread, as after a hiccup, pooling would lend it to the
 * other. The likely bounds are then those of the noisy side's mean. Returns whether that is so. */
static bool narrow_by_noisy_side(const json_t *baseline, const json_t *measured, double chance,
                                 struct change *change) {
    const double lopsided = 10;
    struct moments before = moments_of(baseline), now = moments_of(measured);
    bool is_the_run = deviation_of(now) > lopsided * deviation_of(before);
    if (!is_the_run && !(deviation_of(before) > lopsided * deviation_of(now)))
        return false;
    struct moments noisy = is_the_run ? now : before;
    double factor = now.mean / before.mean,
           margin = student_t_above(llround(noisy.count) - 1, chance) * deviation_of(noisy) /
                    sqrt(noisy.count),
           least = is_the_run ? fmax(0, 1 - margin) : exp(-margin),
           most = is_the_run ? 1 + margin : exp(margin);
    change->likely_low = fmax(change->likely_low, factor * least - 1);
    change->likely_high = fmin(change->likely_high, factor * most - 1);
    return true;
}

static bool has_several_draws(struct repeated side) {
    for (size_t i = 1; i < json_array_size(side.draws); i++)
        if (!json_equal(json_array_get(side.draws, i), json_array_get(side.draws, 0)))
            return true;
    return false;
}

static bool can_pair(struct repeated side) {
    return json_array_size(side.draws) == json_array_size(side.values) && has_several_draws(side);
}

/* Student's t on the ratio. Pairing the repeats by draw takes the luck of the draw out of the
 * noise, but costs degrees of freedom. So both ways are tried, each with half the chance. */
struct change change_of(struct repeated baseline, struct repeated measured, size_t comparisons) {
    struct ratio_fit fits[2] = {fit_ratio((struct repeated){.values = baseline.values},
                                          (struct repeated){.values = measured.values})};
    if (can_pair(baseline) && can_pair(measured))
        fits[1] = fit_ratio(baseline, measured);
    size_t ways = (size_t)(fits[0].degrees > 0) + (fits[1].degrees > 0);
    const struct ratio_fit *best = &fits[ways == 2 && fits[1].error < fits[0].error];
    struct change change = {.baseline = best->baseline,
                            .measured = best->measured,
                            .baseline_repeats = json_array_size(baseline.values),
                            .repeats = json_array_size(measured.values),
                            .share = best->factor - 1,
                            .low = NAN,
                            .high = NAN,
                            .likely_low = NAN,
                            .likely_high = NAN};
    for (size_t i = 0; i < ways; i++) {
        narrow(&fits[i], false_alarm_chance / (double)(comparisons * ways), &change.low,
               &change.high);
        if (i || !narrow_by_noisy_side(baseline.values, measured.values, miss_chance / (double)ways,
                                       &change))
            narrow(&fits[i], miss_chance / (double)ways, &change.likely_low, &change.likely_high);
    }
    return change;
}

struct change change_scaled(struct change change, double factor) {
    double *shares[] = {&change.share, &change.low, &change.high, &change.likely_low,
                        &change.likely_high};
    for (size_t i = 0; i < COUNT_OF(shares); i++)
        *shares[i] = (*shares[i] + 1) * factor - 1;
    change.measured *= factor;
    return change;
}

bool change_is_beyond_noise(const struct change *change) {
    return !(change->low <= 0 && change->high >= 0);
}

static bool is_beyond(double change, int sign, double share) {
    const double rounding = 1e-12;
    return sign * change > share + rounding;
}

bool change_exceeds(const struct change *change, int sign, double share) {
    return is_beyond(change->share, sign, share);
}

bool change_may_exceed(const struct change *change, int sign, double share) {
    return is_beyond(sign > 0 ? change->likely_high : change->likely_low, sign, share);
}
