/* Everything here is in logarithms, where noise and changes are shares. */
#include "analysis/shifts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/pieces.h"
#include "analysis/stats.h"
#include "base/memory.h"

/* A step of less is not worth a look, however clear it is. */
static const double least_step = 0.02;
/* A line through a step rises by this many times the step. */
static const double creep_per_step = 1.5;
/* The chance of a false step in one figure, at a run where others have stepped. */
static const double suspected_chance = 0.002;
/* So that values that repeat exactly do not make every difference certain. */
static const double least_noise = 0.002;
/* In deviations of the noise. */
static const double outlier_distance = 3.5;
/* In squared deviations: how much better a ramp must fit than a step, and how much worse a place
 * for a step may fit than the best. */
static const double ramp_advantage = 7, ruled_out = 10;

struct search {
    size_t count;
    double *logs, *tamed; /* the second has its outliers pulled in */
    struct series_sums sums;
    double chance, least, least_correlation, correlation;
    const bool *is_suspected;
    struct pieces pieces;
    double *fitted;
    double variance;      /* of a value about the fit */
    double slow_variance; /* the same, as it counts in a mean, since neighbours share their luck */
    size_t degrees;
};

static double median_of(const double *values, size_t count) {
    double *sorted = memcpy(alloc_zeroed(count, sizeof *sorted), values, count * sizeof *sorted);
    stats_sort(sorted, count);
    double median = stats_quantile(sorted, count, 0.5);
    free(sorted);
    return median;
}

/* For a figure that takes few values, and so mostly repeats. The newest runs stay out, so that a
 * change in them does not hide itself. */
static double flicker(const double *distances, size_t count) {
    size_t ties = 0, used = count - (FEWEST_RUNS_AT_A_LEVEL - 1);
    double squares = 0;
    for (size_t i = 0; i < used; i++) {
        ties += distances[i] == 0;
        squares += distances[i] * distances[i];
    }
    return 4 * ties >= used ? sqrt(squares / (2 * (double)used)) : 0;
}

/* From the differences between neighbours, which few steps and outliers hardly move. */
static double rough_noise(const double *logs, size_t count) {
    const double median_distance = 0.954; /* between two normal values */
    double *distances = alloc_zeroed(count, sizeof *distances);
    for (size_t i = 1; i < count; i++)
        distances[i - 1] = fabs(logs[i] - logs[i - 1]);
    double noise =
        fmax(median_of(distances, count - 1) / median_distance, flicker(distances, count - 1));
    free(distances);
    return fmax(noise, least_noise);
}

/* It follows a step at once, but no excursion too short to be a level. */
static double local_median(const struct search *search, size_t place) {
    enum { SIDE = FEWEST_RUNS_AT_A_LEVEL - 1, WIDTH = 2 * SIDE + 1 };
    size_t first = place < SIDE ? 0 : place - SIDE;
    const double *window =
        search->logs + (first + WIDTH > search->count ? search->count - WIDTH : first);
    double median = INFINITY;
    for (size_t i = 0; i < WIDTH; i++) {
        size_t within = 0;
        for (size_t other = 0; other < WIDTH; other++)
            within += window[other] <= window[i];
        median = within > SIDE && window[i] < median ? window[i] : median;
    }
    return median;
}

/* The farther out a value is, the less of it stays, so a wild one hides no step beside it. Only a
 * few can be outliers: more would mean that `noise` came out too small. */
static void tame_outliers(struct search *search, double noise) {
    enum { RUNS_PER_OUTLIER = 6 };
    const double beyond_the_rest = 2.5;
    double *distances = alloc_zeroed(search->count, sizeof *distances);
    for (size_t i = 0; i < search->count; i++) {
        search->tamed[i] = local_median(search, i);
        distances[i] = fabs(search->logs[i] - search->tamed[i]);
    }
    stats_sort(distances, search->count);
    double limit =
        fmax(outlier_distance * noise,
             beyond_the_rest * distances[search->count - 2 - search->count / RUNS_PER_OUTLIER]);
    for (size_t i = 0; i < search->count; i++) {
        double distance = search->logs[i] - search->tamed[i];
        search->tamed[i] +=
            copysign(fmin(fabs(distance), fmax(2 * limit - fabs(distance), 0)), distance);
    }
    free(distances);
}

/* The median of the fewest runs that make a level, or NaN if they do not agree. */
static double level_of(const double *logs, double noise) {
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < FEWEST_RUNS_AT_A_LEVEL; i++) {
        low = fmin(low, logs[i]);
        high = fmax(high, logs[i]);
    }
    return high - low < SHIFTS_SURE_DISTANCE * noise ? median_of(logs, FEWEST_RUNS_AT_A_LEVEL)
                                                     : NAN;
}

/* Whether the `length` runs from `first` have surely left one level, on the way to another. */
static bool is_stair(const double *first, size_t length, double noise) {
    double far = SHIFTS_SURE_DISTANCE * noise;
    if (fabs(first[length] - first[-1]) < far)
        return false;
    double before = level_of(first - FEWEST_RUNS_AT_A_LEVEL, noise),
           after = level_of(first + length, noise), side = copysign(1, after - before);
    for (size_t i = 0; i < length; i++)
        if (!(side * (first[i] - before) > far && side * (after - first[i]) > far / 2))
            return false;
    return true;
}

/* Two bad commits in a row leave runs between two levels, too few for a level of their own. The fit
 * would call them unchanged, or creep, so they join the later level. */
static void tame_stairs(struct search *search, double noise) {
    for (size_t length = 1; length < FEWEST_RUNS_AT_A_LEVEL; length++)
        for (size_t first = FEWEST_RUNS_AT_A_LEVEL;
             first + length + FEWEST_RUNS_AT_A_LEVEL <= search->count; first++)
            for (size_t i = 0; i < length && is_stair(search->logs + first, length, noise); i++)
                search->tamed[first + i] = level_of(search->logs + first + length, noise);
}

static void measure_noise(struct search *search) {
    const double most_correlation = 0.9;
    double squares = 0, products = 0, previous = 0, count = (double)search->count;
    size_t terms = 0;
    for (size_t i = 0; i < search->pieces.count; i++) {
        const struct piece *piece = &search->pieces.items[i];
        terms += 1 + piece->is_sloped;
        for (size_t place = piece->first; place < piece->end; place++) {
            search->fitted[place] = piece_at(piece, (double)place);
            double error = search->tamed[place] - search->fitted[place];
            squares += error * error;
            products += error * previous;
            previous = error;
        }
    }
    search->degrees = search->count - terms;
    search->variance = fmax(squares / (double)search->degrees, least_noise * least_noise);
    /* Each term of the fit takes some of the correlation out of the errors. */
    double correlation = products / (search->variance * (double)search->degrees);
    correlation += (double)terms * (1 + 3 * correlation) / count;
    search->correlation = correlation;
    /* A short series shows it poorly, so allow for half a standard error more. */
    if (search->least_correlation > 0)
        correlation = fmax(correlation, search->least_correlation);
    correlation += 0.5 / sqrt(count);
    correlation = fmin(fmax(correlation, 0), most_correlation);
    search->slow_variance = search->variance * (1 + correlation) / (1 - correlation);
}

static double critical_t(const struct search *search, double tries) {
    return student_t_above((int64_t)search->degrees, search->chance / (2 * tries));
}

static double places_for_a_step(const struct search *search) {
    return (double)(search->count - FEWEST_RUNS_FOR_SHIFTS + 1);
}

/* Whether an estimate is beyond the noise, given that it is the best of `tries`. */
static bool is_clear(const struct search *search, double estimate, double variance, double tries) {
    return fabs(estimate) > sqrt(variance * search->slow_variance) * critical_t(search, tries);
}

static bool is_at_end(const struct search *search, const struct piece *piece) {
    return !piece->first || piece->end == search->count;
}

/* Where bad nights are common, a few in a row mean little. This is Chernoff's bound on the chance
 * that as many of a piece's runs lie `offset` from `level`, times the places where they could. */
static double chance_of_outliers(const struct search *search, const struct piece *piece,
                                 double level, double offset) {
    const double most_of_the_way = 0.6;
    double anywhere = 0, within = 0, length = (double)(piece->end - piece->first);
    for (size_t i = 0; i < search->count; i++) {
        anywhere += (search->logs[i] - search->fitted[i]) / offset > most_of_the_way;
        within += i >= piece->first && i < piece->end &&
                  (search->logs[i] - level) / offset > most_of_the_way;
    }
    double usual = anywhere / (double)search->count, share = within / length;
    if (share <= usual)
        return 1;
    return pow(usual / share, within) * pow((1 - usual) / (1 - share), length - within) *
           (is_at_end(search, piece) ? 2 : 4 * (double)search->count);
}

/* Levels a short piece that is only such bad nights, which would otherwise have to be fitted away
 * along with every smaller step. Returns whether that changed anything. */
static bool tame_streak(struct search *search, const struct piece *piece) {
    enum { LONGEST = 4 * FEWEST_RUNS_AT_A_LEVEL };
    size_t length = piece->end - piece->first,
           from = piece->first > LONGEST ? piece->first - LONGEST : 0,
           to = piece->end + LONGEST < search->count ? piece->end + LONGEST : search->count;
    if (length > LONGEST || 4 * length > search->count ||
        (search->is_suspected && search->is_suspected[piece->first]))
        return false;
    double level = median_of(search->logs + from, to - from),
           first = search->fitted[piece->first] - level,
           last = search->fitted[piece->end - 1] - level,
           offset = fabs(first) > fabs(last) ? first : last;
    if (fabs(offset) < outlier_distance * sqrt(search->variance) ||
        chance_of_outliers(search, piece, level, offset) < search->chance)
        return false;
    bool has_changed = false;
    for (size_t i = piece->first; i < piece->end; i++) {
        has_changed |= search->tamed[i] != level;
        search->tamed[i] = level;
    }
    return has_changed;
}

static bool tame_streaks(struct search *search) {
    bool has_changed = false;
    for (size_t i = 0; i < search->pieces.count; i++)
        has_changed |= tame_streak(search, &search->pieces.items[i]);
    if (has_changed) {
        series_sums_fini(&search->sums);
        search->sums = series_sums_of(search->tamed, search->count);
    }
    return has_changed;
}

/* From the piece before `after` to it. */
static double jump_to(const struct piece *after) {
    double between = (double)after->first - 0.5;
    return piece_at(after, between) - piece_at(after - 1, between);
}

static bool starts_with_step(const struct search *search, const struct piece *after) {
    const struct piece *before = after - 1;
    double jump = jump_to(after), between = (double)after->first - 0.5;
    bool is_after_shorter = after->end - after->first < before->end - before->first;
    const struct piece *shorter = is_after_shorter ? after : before;
    double offset = is_after_shorter ? jump : -jump;
    double tries = places_for_a_step(search) * (is_at_end(search, shorter) ? 1 : 4);
    double variance = piece_variance_at(before, between) + piece_variance_at(after, between);
    if (search->is_suspected && search->is_suspected[after->first])
        return is_clear(search, jump, variance, fmin(search->chance / suspected_chance, tries));
    return is_clear(search, jump, variance, tries) &&
           chance_of_outliers(search, shorter, piece_at(shorter, between) - offset, offset) <
               search->chance;
}

/* A break beside a slope may be only where that slope begins or ends. */
static bool is_justified(const struct search *search, const struct piece *piece) {
    double tries = 4 * pow((double)search->count, search->pieces.count > 1);
    if (piece->is_sloped)
        return is_clear(search, piece->slope, piece_slope_variance(piece), tries);
    return !piece->first || piece[-1].is_sloped || starts_with_step(search, piece);
}

/* Simplifies the fit until all that it claims is beyond the noise that it leaves. Returns the
 * correlation that the first fit left, which no step too small to prove has swollen. */
static double fit(struct search *search, double noise) {
    double per_variance = 2 * log((double)search->count) + 3,
           penalty = per_variance * noise * noise;
    double correlation = NAN;
    bool may_tame = true;
    for (bool holds = false; !holds;) {
        free(search->pieces.items);
        search->pieces = pieces_fit(&search->sums, FEWEST_RUNS_AT_A_LEVEL, penalty);
        measure_noise(search);
        bool was_tamed = may_tame && tame_streaks(search);
        may_tame = false;
        if (was_tamed)
            continue;
        correlation = isnan(correlation) ? search->correlation : correlation;
        holds = true;
        for (size_t i = 0; holds && i < search->pieces.count; i++)
            holds = is_justified(search, &search->pieces.items[i]);
        penalty = fmax(1.4 * penalty, per_variance * search->variance);
    }
    return correlation;
}

/* Slopes, and steps too small to report, that all go one way. */
struct drift {
    size_t first, last;
    double from, rise;
    bool is_gradual; /* it is more than one small step */
};

static struct rival_shift as_step(const struct search *search, size_t first, size_t end) {
    struct rival_shift best = {NAN, NAN, INFINITY};
    struct piece line = piece_fit(&search->sums, first, end, true);
    for (size_t place = first + 1; place < end; place++) {
        struct piece left = piece_fit(&search->sums, first, place, false),
                     right = piece_fit(&search->sums, place, end, false);
        double margin =
            (piece_explained(&line) - piece_explained(&left) - piece_explained(&right)) /
            search->variance;
        if (margin < best.margin)
            best = (struct rival_shift){exp(left.mean), exp(right.mean), margin};
    }
    return best;
}

static struct rival_shift as_creep(const struct search *search, const struct piece *after) {
    const struct piece *before = after - 1;
    struct piece line = piece_fit(&search->sums, before->first, after->end, true);
    return (struct rival_shift){
        exp(piece_at(&line, (double)line.first)), exp(piece_at(&line, (double)line.end - 1)),
        (piece_explained(before) + piece_explained(after) - piece_explained(&line)) /
            search->variance};
}

static void end_drift(const struct search *search, struct drift *drift, struct shifts *shifts) {
    if (drift->is_gradual && fabs(drift->rise) > creep_per_step * search->least)
        APPEND(shifts->items, shifts->count) =
            (struct shift){SHIFT_CREEP,
                           drift->first,
                           drift->last,
                           exp(drift->from),
                           exp(drift->from + drift->rise),
                           .rival = as_step(search, drift->first, drift->last + 1)};
    *drift = (struct drift){0};
}

static void add_drift(const struct search *search, struct drift *drift, struct drift more,
                      struct shifts *shifts) {
    if (drift->rise * more.rise > 0) {
        *drift = (struct drift){drift->first, more.last, drift->from,
                                more.from + more.rise - drift->from, true};
        return;
    }
    end_drift(search, drift, shifts);
    *drift = more;
}

/* What the two pieces would explain if the second began at `place`. */
static double explained_if_at(const struct search *search, const struct piece *after,
                              size_t place) {
    const struct piece *before = after - 1;
    if (place < before->first + 2 || place > after->end - 2)
        return -INFINITY;
    struct piece left = piece_fit(&search->sums, before->first, place, before->is_sloped),
                 right = piece_fit(&search->sums, place, after->end, after->is_sloped);
    return piece_explained(&left) + piece_explained(&right);
}

static struct shift step_to(const struct search *search, const struct piece *after) {
    double to = piece_at(after, (double)after->first - 0.5),
           best = explained_if_at(search, after, after->first);
    struct shift step = {SHIFT_STEP,   after->first,
                         after->first, exp(to - jump_to(after)),
                         exp(to),      .rival = as_creep(search, after)};
    for (size_t i = 0; i < COUNT_OF(step.support); i++) {
        double loss = best - explained_if_at(search, after, after->first + i - STEP_REACH);
        step.support[i] = fmin(fmax(1 - loss / (ruled_out * search->variance), 0), 1);
    }
    return step;
}

static void add_break(struct search *search, const struct piece *after, struct drift *drift,
                      struct shifts *shifts) {
    const struct piece *before = after - 1;
    double jump = jump_to(after);
    struct ramp ramp = ramp_fit(&search->sums, before->first, after->end, FEWEST_RUNS_FOR_SHIFTS);
    bool is_ramp = ramp.explained - explained_if_at(search, after, after->first) >
                   ramp_advantage * search->variance;
    bool are_flat = !before->is_sloped && !after->is_sloped;
    if (is_ramp && are_flat) {
        add_drift(search, drift,
                  (struct drift){ramp.from, ramp.to, ramp.before, ramp.after - ramp.before, true},
                  shifts);
    } else if (!is_ramp && fabs(jump) > search->least && starts_with_step(search, after)) {
        end_drift(search, drift, shifts);
        APPEND(shifts->items, shifts->count) = step_to(search, after);
    } else if (are_flat) {
        add_drift(search, drift,
                  (struct drift){after->first - 1, after->first, before->mean, jump, false},
                  shifts);
    }
}

static void list_shifts(struct search *search, struct shifts *shifts) {
    struct drift drift = {0};
    for (size_t i = 0; i < search->pieces.count; i++) {
        const struct piece *piece = &search->pieces.items[i];
        double from = search->fitted[piece->first], to = search->fitted[piece->end - 1];
        if (i)
            add_break(search, piece, &drift, shifts);
        if (piece->is_sloped)
            add_drift(search, &drift,
                      (struct drift){piece->first, piece->end - 1, from, to - from, true}, shifts);
    }
    end_drift(search, &drift, shifts);
}

static size_t count_unusual_end(const struct search *search) {
    size_t unusual = 0, last = search->count - 1;
    double limit =
        sqrt(search->variance) * student_t_above((int64_t)search->degrees, search->chance / 2);
    double side = copysign(1, search->logs[last] - search->fitted[last]);
    while (unusual + 1 < FEWEST_RUNS_AT_A_LEVEL &&
           side * (search->logs[last - unusual] - search->fitted[last - unusual]) >
               fmax(limit, search->least))
        unusual++;
    return unusual;
}

/* The step that would mostly show, even with the fewest runs after it. */
static double visible_step(const struct search *search) {
    const double most_bad_luck = 1.645;
    double variance =
        1.0 / FEWEST_RUNS_AT_A_LEVEL + 1 / (double)(search->count - FEWEST_RUNS_AT_A_LEVEL);
    double error = sqrt(variance * search->slow_variance);
    return expm1(fmax((critical_t(search, places_for_a_step(search)) + most_bad_luck) * error,
                      search->least));
}

/* A figure of 0 has no logarithm, so it counts as a thousandth of the highest. */
static double *logs_of(const double *values, size_t count, double *zero) {
    double *logs = alloc_zeroed(count, sizeof *logs), lowest = 1e-12;
    for (size_t i = 0; i < count; i++)
        lowest = fmax(lowest, values[i] / 1000);
    for (size_t i = 0; i < count; i++) {
        logs[i] = log(values[i] > 0 ? values[i] : lowest);
        *zero = values[i] > 0 ? *zero : lowest * (1 + least_step);
    }
    return logs;
}

struct shifts shifts_find(const double *values, size_t count, struct shift_rules rules) {
    struct shifts shifts = {.noise = NAN, .correlation = NAN};
    if (count < FEWEST_RUNS_FOR_SHIFTS)
        return shifts;
    struct search search = {.count = count,
                            .logs = logs_of(values, count, &shifts.zero),
                            .chance = rules.chance,
                            .least_correlation = rules.correlation,
                            .is_suspected = rules.is_suspected,
                            .tamed = alloc_zeroed(count, sizeof(double)),
                            .fitted = alloc_zeroed(count, sizeof(double))};
    double noise = rough_noise(search.logs, count);
    search.least = log1p(fmax(least_step, rules.floor / exp(median_of(search.logs, count))));
    tame_outliers(&search, noise);
    tame_stairs(&search, noise);
    search.sums = series_sums_of(search.tamed, count);
    shifts.correlation = fit(&search, noise);
    list_shifts(&search, &shifts);
    shifts.noise = sqrt(search.variance);
    shifts.visible_step = visible_step(&search);
    shifts.unusual_end = count_unusual_end(&search);
    shifts.levels = search.fitted;
    for (size_t i = 0; i < count; i++)
        shifts.levels[i] = exp(shifts.levels[i]);
    series_sums_fini(&search.sums);
    free(search.pieces.items);
    free(search.logs);
    free(search.tamed);
    return shifts;
}

void shifts_fini(struct shifts *shifts) {
    free(shifts->items);
    free(shifts->levels);
}
