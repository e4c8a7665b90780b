#include "analysis/curve.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

struct repeats repeats_of(const struct result *result, const struct summary *point) {
    struct repeats repeats = {alloc_zeroed(result->point_count, sizeof(struct summary *)), 0};
    for (size_t i = 0; i < result->point_count; i++)
        if (!strcmp(result->points[i].spec.label, point->spec.label))
            repeats.points[repeats.count++] = &result->points[i];
    return repeats;
}

struct repeats repeats_of_segment(const struct repeats *plan, size_t index) {
    struct repeats segment = {alloc_zeroed(plan->count, sizeof(struct summary *)), 0};
    for (size_t i = 0; i < plan->count; i++)
        if (index < plan->points[i]->segment_count)
            segment.points[segment.count++] = &plan->points[i]->segments[index];
    return segment;
}

size_t repeats_segment_count(const struct repeats *plan) {
    size_t most = 0;
    for (size_t i = 0; i < plan->count; i++)
        most = plan->points[i]->segment_count > most ? plan->points[i]->segment_count : most;
    return most;
}

struct repeats repeats_of_class(const struct repeats *load, size_t index) {
    struct repeats repeats = {alloc_zeroed(load->count, sizeof(struct summary *)), load->count};
    for (size_t i = 0; i < load->count; i++)
        repeats.points[i] = &load->points[i]->classes[index];
    return repeats;
}

double repeats_mean(const struct repeats *repeats, enum figure figure, enum statistic statistic) {
    double *values = alloc_zeroed(repeats->count, sizeof *values);
    for (size_t i = 0; i < repeats->count; i++)
        values[i] = summary_statistic(repeats->points[i], figure, statistic);
    double mean = mean_of_repeats(values, repeats->count);
    free(values);
    return mean;
}

struct interval repeats_interval(const struct repeats *repeats, enum figure figure,
                                 enum statistic statistic) {
    if (repeats->count == 1)
        return summary_interval(repeats->points[0], figure, statistic);
    double count = (double)repeats->count, mean = repeats_mean(repeats, figure, statistic);
    double squares = 0, below = 0, above = 0;
    for (size_t i = 0; i < repeats->count; i++) {
        double value = summary_statistic(repeats->points[i], figure, statistic);
        struct interval own = summary_interval(repeats->points[i], figure, statistic);
        squares += pow(value - mean, 2);
        below += (value - own.low) / count;
        above += (own.high - value) / count;
    }
    /* Repeats that draw the same lengths and arrivals share the error of that draw. */
    double gain = repeats->points[0]->spec.start == START_STAGGERED ? sqrt(count) : 1;
    double between = student_t((int64_t)repeats->count - 1) * sqrt(squares / (count * (count - 1)));
    return (struct interval){isnan(below) ? NAN : fmax(mean - fmax(between, below / gain), 0),
                             isnan(above) ? NAN : mean + fmax(between, above / gain)};
}

static bool any_is(const struct repeats *load, bool (*is)(const struct summary *point)) {
    for (size_t i = 0; i < load->count; i++)
        if (is(load->points[i]))
            return true;
    return false;
}

static bool is_overloaded(const struct summary *point) {
    return point->ending == ENDING_OVERLOADED ||
           findings_contain(&point->findings, CHECK_SERVER_OVERLOADED);
}

static bool is_void(const struct summary *point) {
    return summary_is_invalid(point) || ending_is_cut_off(point->ending);
}

bool repeats_are_overloaded(const struct repeats *repeats) {
    return any_is(repeats, is_overloaded);
}

bool repeats_are_sound(const struct repeats *repeats) {
    return !any_is(repeats, is_void) && !repeats_are_overloaded(repeats);
}

static double attainment_of(const struct repeats *load) {
    return repeats_mean(load, FIGURE_ATTAINMENT, STAT_MEAN);
}

enum slo_verdict repeats_verdict(const struct repeats *repeats, const struct point_rules *rules) {
    return summaries_verdict(repeats->points, repeats->count, rules->attainment);
}

static bool meets_slo(const struct repeats *load, const struct point_rules *rules) {
    return slo_is_set(&rules->slo) && repeats_verdict(load, rules) == SLO_MET;
}

/* NaN for a load that cannot be the best. */
static double score_of(const struct curve *curve, const struct repeats *load,
                       const struct point_rules *rules) {
    bool qualifies =
        repeats_are_sound(load) && (!slo_is_set(&rules->slo) || meets_slo(load, rules));
    return qualifies ? repeats_mean(load, curve->throughput, STAT_MEAN) : NAN;
}

static void choose_best(struct curve *curve, const struct result *result) {
    bool is_search = result_is_search(result);
    const struct summary *held = result->max_load.held;
    double highest = NAN;
    for (size_t i = 0; i < curve->load_count; i++)
        highest = fmax(highest, score_of(curve, &curve->loads[i], &result->rules));
    for (size_t i = 0; i < curve->load_count; i++) {
        double score = score_of(curve, &curve->loads[i], &result->rules);
        if (is_search ? curve->loads[i].points[0] == held
                      : score >= (1 - PLATEAU_SHARE) * highest) {
            curve->headline = &curve->loads[i];
            curve->choice = score < highest ? CHOICE_PLATEAU : CHOICE_FASTEST;
            if (is_search)
                curve->choice = CHOICE_HELD;
            return;
        }
    }
}

static void choose_headline(struct curve *curve, const struct result *result) {
    const struct repeats *lowest = NULL, *nearest = NULL;
    for (const struct repeats *load = curve->loads; load < curve->loads + curve->load_count;
         load++) {
        if (any_is(load, summary_is_invalid))
            continue;
        curve->meets_slo |= meets_slo(load, &result->rules);
        lowest = lowest ? lowest : load;
        if (!nearest || attainment_of(load) > fmax(attainment_of(nearest), -1))
            nearest = load;
    }
    bool misses_slo = slo_is_set(&result->rules.slo) && !curve->meets_slo;
    curve->headline = misses_slo ? nearest : lowest;
    curve->choice = misses_slo ? CHOICE_NEAREST_SLO : CHOICE_LOWEST_VALID;
    choose_best(curve, result);
    if (!curve->headline)
        curve->choice = CHOICE_NONE_VALID;
}

static void find_landmarks(struct curve *curve, const struct point_rules *rules) {
    const struct repeats *end = curve->loads + curve->load_count, *last = NULL;
    double highest = 0;
    for (const struct repeats *load = curve->loads; load < end; load++) {
        if (!repeats_are_sound(load))
            continue;
        last = load;
        if (repeats_mean(load, curve->throughput, STAT_MEAN) > highest) {
            highest = repeats_mean(load, curve->throughput, STAT_MEAN);
            curve->peak = load;
        }
        if (meets_slo(load, rules))
            curve->highest_within_slo = load;
    }
    for (const struct repeats *load = curve->loads; curve->peak && load < last; load++) {
        if (!repeats_are_sound(load) ||
            !(repeats_mean(load, curve->throughput, STAT_MEAN) >= (1 - KNEE_SHARE) * highest))
            continue;
        /* Loads that are close together are close in throughput too, far below any knee. */
        double growth = last->points[0]->spec.load / load->points[0]->spec.load;
        curve->knee = growth >= 1 + 3 * KNEE_SHARE ? load : NULL;
        return;
    }
}

static struct curve *curve_for(struct curves *curves, const struct summary *point) {
    for (size_t i = 0; i < curves->count; i++)
        if (lengths_are_like(curves->items[i].lengths, point->spec.lengths))
            return &curves->items[i];
    APPEND(curves->items, curves->count) =
        (struct curve){.lengths = point->spec.lengths, .throughput = point->throughput};
    return &curves->items[curves->count - 1];
}

static void insert_by_load(struct curve *curve, struct repeats load) {
    APPEND(curve->loads, curve->load_count) = load;
    for (size_t i = curve->load_count - 1;
         i > 0 && curve->loads[i - 1].points[0]->spec.load > load.points[0]->spec.load; i--) {
        curve->loads[i] = curve->loads[i - 1];
        curve->loads[i - 1] = load;
    }
}

struct curves curves_of(const struct result *result) {
    struct curves curves = {0};
    for (size_t i = 0; i < result->point_count && !result->profiles_phases; i++) {
        const struct summary *point = &result->points[i];
        struct curve *curve = curve_for(&curves, point);
        /* A point in which everything failed cannot tell whether its requests have output. */
        if (point->throughput != FIGURE_INPUT_TOKENS_PER_S &&
            curve->throughput != FIGURE_AUDIO_S_PER_S)
            curve->throughput = point->throughput;
        struct repeats load = repeats_of(result, point);
        /* A search may pass a load once and fail it the next time, so its steps stay apart. */
        if (result_is_search(result)) {
            load.points[0] = point;
            load.count = 1;
        }
        if (load.points[0] == point)
            insert_by_load(curve, load);
        else
            free(load.points);
    }
    for (size_t i = 0; i < curves.count; i++) {
        choose_headline(&curves.items[i], result);
        find_landmarks(&curves.items[i], &result->rules);
    }
    return curves;
}

void curves_fini(struct curves *curves) {
    for (struct curve *curve = curves->items; curve < curves->items + curves->count; curve++) {
        for (size_t i = 0; i < curve->load_count; i++)
            free(curve->loads[i].points);
        free(curve->loads);
    }
    free(curves->items);
}
