#include "analysis/load_ranking.h"

#include <stdlib.h>

#include "analysis/deciding.h"

#define FOR_EACH_ENTRY(entry, ranking)                        \
    for (struct ranking_entry * (entry) = (ranking)->entries; \
         (entry) < (ranking)->entries + (ranking)->count; (entry)++)

static const double false_winner_chance = 0.05;
/* Standard deviations of what no interval of a run shows: a machine's slow changes, and what
 * differs between launches. */
static const double most_drift = 0.05, least_drift = 0.025, least_drift_relaunched = 0.01;
/* A queue, or a limit on latency, magnifies a change of speed. */
static const double queue_magnification = 2.5, search_magnification = 2;
static const double most_failed_share = 0.01, length_tolerance = 0.05;

double configuration_gpus(const struct configuration *configuration) {
    double gpus = configuration->curve->loads->points[0]->gpu_count;
    return gpus > 0 ? gpus : NAN;
}

static const char *point_flaw(const struct summary *point) {
    const struct request_counts *counts = &point->whole.measured;
    if ((double)counts->failed > most_failed_share * (double)counts->sent)
        return "had requests fail";
    if (ending_is_cut_off(point->ending))
        return "was cut short";
    if (summary_is_invalid(point))
        return "is invalid";
    for (size_t i = 0; i < point->findings.count; i++) {
        const struct check_spec *check = &check_specs[point->findings.items[i].check];
        if (check->flatters || check->distorts)
            return check->flatters ? check->flatters : check->distorts;
    }
    return NULL;
}

const char *load_flaw(const struct repeats *load) {
    const char *flaw = NULL;
    for (size_t i = 0; !flaw && i < load->count; i++)
        flaw = point_flaw(load->points[i]);
    return flaw;
}

static const char *load_shortfall(const struct repeats *load, const struct point_rules *rules) {
    static const char *const by_verdict[] = {[SLO_MISSED] = "missed the SLO",
                                             [SLO_MET] = NULL,
                                             [SLO_UNKNOWN] = "had too few requests for the SLO"};
    if (repeats_are_overloaded(load))
        return "was overloaded";
    return slo_is_set(&rules->slo) ? by_verdict[repeats_verdict(load, rules)] : NULL;
}

static void score_search(struct ranking_entry *entry) {
    const struct result *result = entry->configuration->result;
    entry->value = fmax(result->max_load.value, 0);
    entry->interval = result->max_load.interval;
    if (!(entry->value > 0))
        entry->reason = "held no load";
}

static void score(const struct load_ranking *ranking, struct ranking_entry *entry) {
    const char *flaw = entry->configuration->flaw;
    if (!flaw && entry->load)
        flaw = load_flaw(entry->load);
    if (ranking->is_search) {
        score_search(entry);
    } else {
        entry->value = repeats_mean(entry->load, ranking->figure, STAT_MEAN);
        entry->interval = repeats_interval(entry->load, ranking->figure, STAT_MEAN);
        entry->reason = load_shortfall(entry->load, &entry->configuration->result->rules);
    }
    if (!flaw && isnan(entry->value))
        flaw = "lacks the figure";
    entry->from_best = (struct relative_change){NAN, NO_INTERVAL};
    entry->standing = entry->reason ? STANDING_SHORT : STANDING_TIES;
    if (flaw) {
        entry->standing = STANDING_UNRANKED;
        entry->reason = flaw;
    }
}

/* The mean stands in for a bound that is missing. */
static struct interval length_of(const struct ranking_entry *entry, enum figure length) {
    struct interval interval = repeats_interval(entry->load, length, STAT_MEAN);
    double mean = repeats_mean(entry->load, length, STAT_MEAN);
    return (struct interval){fmin(interval.low, mean), fmax(interval.high, mean)};
}

/* A server that stops early or cuts its prompts does less work. One token more or less is a matter
 * of counting. */
static void unrank_shorter(struct load_ranking *ranking, enum figure length, const char *reason) {
    double longest = 0;
    FOR_EACH_ENTRY (entry, ranking)
        if (entry->standing != STANDING_UNRANKED && entry->load &&
            !repeats_are_overloaded(entry->load))
            longest = fmax(longest, length_of(entry, length).low);
    FOR_EACH_ENTRY (entry, ranking)
        if (entry->standing < STANDING_SHORT && entry->load &&
            length_of(entry, length).high < longest - fmax(length_tolerance * longest, 1.5)) {
            entry->standing = STANDING_UNRANKED;
            entry->reason = reason;
        }
}

/* Repeats that agree show a steady machine, unless the runs were made at different times. */
static double drift_of(const struct load_ranking *ranking) {
    enum { FEWEST_REPEATS = 3, SPREADS_PER_DRIFT = 3, MOST_SPAN_PER_RUN_TIME = 3 };
    if (ranking->is_search)
        return search_magnification * most_drift;
    double squares = 0, degrees = 0, run_time_s = 0, first_s = INFINITY, last_s = -INFINITY;
    double least = least_drift_relaunched,
           scale = load_is_open(ranking->spec->kind) ? queue_magnification : 1;
    FOR_EACH_ENTRY (entry, ranking) {
        const struct result *result = entry->configuration->result;
        run_time_s += ns_to_s(result->last_end_ns - result->origin_ns);
        first_s = fmin(first_s, result->origin_unix_s);
        last_s = fmax(last_s, result->origin_unix_s);
        if (entry->standing >= STANDING_SHORT)
            continue;
        if (entry->load->count < FEWEST_REPEATS)
            return scale * most_drift;
        if (result->setup.launch_count < entry->load->count)
            least = least_drift;
        for (size_t i = 0; i < entry->load->count; i++)
            squares +=
                pow(summary_figure(entry->load->points[i], ranking->figure) / entry->value - 1, 2);
        degrees += (double)entry->load->count - 1;
    }
    if (!(degrees > 0) || last_s - first_s > MOST_SPAN_PER_RUN_TIME * run_time_s)
        return scale * most_drift;
    return fmin(scale * most_drift,
                fmax(scale * least, SPREADS_PER_DRIFT * sqrt(squares / degrees)));
}

bool load_ranking_prefers_more(const struct load_ranking *ranking) {
    return ranking->is_search || figure_specs[ranking->figure].direction == HIGHER_IS_BETTER;
}

/* How many deviations a difference must reach, if `comparisons` of them are made. */
static double deviations_for(size_t comparisons) {
    return student_t_above(INT64_MAX, false_winner_chance / 2 / (double)comparisons);
}

/* A whole number of streams stands for any capacity up to the next. */
static double high_of(const struct load_ranking *ranking, const struct ranking_entry *entry) {
    return entry->interval.high +
           (ranking->is_search && !entry->configuration->result->search.is_rate);
}

static struct relative_change difference_of(const struct load_ranking *ranking,
                                            const struct ranking_entry *entry,
                                            const struct ranking_entry *from, double deviations) {
    double factor = ratio(entry->value, from->value), drift = M_SQRT2 * ranking->drift;
    double down = combined_error(log(entry->value / entry->interval.low),
                                 log(high_of(ranking, from) / from->value)),
           up = combined_error(log(high_of(ranking, entry) / entry->value),
                               log(from->value / from->interval.low));
    double low = factor * exp(-deviations * combined_error(down / NORMAL_POINT, drift)),
           high = factor * exp(deviations * combined_error(up / NORMAL_POINT, drift));
    return (struct relative_change){factor - 1,
                                    {low > 0 ? low - 1 : NAN, isfinite(high) ? high - 1 : NAN}};
}

/* Near a limit, the least change of speed turns a pass into a miss. So some latency of the SLO must
 * itself differ by more than `factor`. */
static bool has_lower_latency(const struct ranking_entry *entry, const struct ranking_entry *other,
                              double factor) {
    static const enum statistic statistics[] = {STAT_MEAN, STAT_P90, STAT_P99};
    const struct slo *slo = &entry->configuration->result->rules.slo;
    FOR_EACH_COLUMN (term, IN_SLO)
        for (size_t i = 0; i < COUNT_OF(statistics); i++)
            if ((slo->limits_ns[term->index] || slo->class_count) &&
                summary_supports(other->load->points[0], term->figure, statistics[i]) &&
                repeats_mean(other->load, term->figure, statistics[i]) >
                    factor * repeats_mean(entry->load, term->figure, statistics[i]))
                return true;
    return false;
}

/* Behind a growing queue no figure has a useful interval, but the throughput is near the capacity.
 */
static bool has_more_capacity(const struct ranking_entry *entry, const struct ranking_entry *other,
                              double factor) {
    enum figure throughput = entry->load->points[0]->throughput;
    return repeats_mean(entry->load, throughput, STAT_MEAN) >
           factor * repeats_mean(other->load, throughput, STAT_MEAN);
}

static bool beats(const struct load_ranking *ranking, const struct ranking_entry *entry,
                  const struct ranking_entry *other, double deviations) {
    double drift_factor = exp(deviations * M_SQRT2 * ranking->drift);
    if (other->standing == STANDING_SHORT && ranking->is_search)
        return entry->interval.low > drift_factor * high_of(ranking, other);
    if (other->standing == STANDING_SHORT && ranking->figure == FIGURE_GOOD_REQUESTS_PER_S)
        return repeats_interval(other->load, FIGURE_ATTAINMENT, STAT_MEAN).high <
                   repeats_mean(entry->load, FIGURE_ATTAINMENT, STAT_MEAN) &&
               has_lower_latency(entry, other, drift_factor);
    if (other->standing == STANDING_SHORT && ranking->figure == FIGURE_E2E)
        return has_more_capacity(entry, other, drift_factor);
    struct interval difference = difference_of(ranking, entry, other, deviations).interval;
    return load_ranking_prefers_more(ranking) ? difference.low > 0 : difference.high < 0;
}

static int compare_entries(const void *one, const void *other, void *ranking) {
    const struct ranking_entry *a = one, *b = other;
    if (a->standing != b->standing)
        return a->standing < b->standing ? -1 : 1;
    if (a->standing == STANDING_UNRANKED || a->value == b->value)
        return (a->configuration > b->configuration) - (a->configuration < b->configuration);
    return (a->value > b->value) == load_ranking_prefers_more(ranking) ? -1 : 1;
}

static const struct ranking_entry *first_unbeaten(const struct load_ranking *ranking, size_t ranked,
                                                  double deviations) {
    for (size_t i = 1; i < ranked; i++)
        if (!beats(ranking, ranking->entries, &ranking->entries[i], deviations))
            return &ranking->entries[i];
    return NULL;
}

/* To win, the best must beat every other. Among equals that only gets harder with more of them, so
 * their number needs no correction. To say which others are behind in a tie does need one. */
static enum ranking_outcome decide(struct load_ranking *ranking, size_t load_count) {
    struct ranking_entry *best = ranking->entries;
    size_t ranked = 0;
    FOR_EACH_ENTRY (entry, ranking)
        ranked += entry->standing != STANDING_UNRANKED;
    if (ranked < 2)
        return ranking->count < 2 ? RANKING_NO_COMMON_LOAD : RANKING_TOO_FEW;
    if (best->standing == STANDING_SHORT)
        return RANKING_ALL_SHORT;
    bool wins = !first_unbeaten(ranking, ranked, deviations_for(load_count));
    double deviations = deviations_for(wins ? load_count : load_count * (ranked - 1));
    for (struct ranking_entry *entry = best + 1; entry < best + ranked; entry++) {
        entry->from_best = difference_of(ranking, entry, best, deviations);
        if (entry->standing == STANDING_TIES && beats(ranking, best, entry, deviations))
            entry->standing = STANDING_BEHIND;
    }
    best->standing = wins ? STANDING_WINS : STANDING_TIES;
    qsort_r(ranking->entries, ranking->count, sizeof *best, compare_entries, ranking);
    ranking->rival = wins ? best + 1 : first_unbeaten(ranking, ranked, deviations);
    ranking->lead = difference_of(ranking, best, ranking->rival, deviations);
    return wins ? RANKING_WON : RANKING_TIE;
}

/* A point in which everything failed cannot tell whether its requests have output. */
static enum figure figure_to_rank_by(const struct load_ranking *ranking) {
    FOR_EACH_ENTRY (entry, ranking)
        if (entry->load && !load_flaw(entry->load))
            return deciding_figure(entry->load->points[0]);
    return deciding_figure(ranking->entries->configuration->curve->loads->points[0]);
}

void load_ranking_judge(struct load_ranking *ranking, size_t load_count) {
    ranking->figure = figure_to_rank_by(ranking);
    FOR_EACH_ENTRY (entry, ranking)
        score(ranking, entry);
    unrank_shorter(ranking, FIGURE_OUTPUT_TOKENS, "gave shorter replies");
    /* A faster server gets further into its sessions, where prompts are longer. */
    if (!point_spec_has_sessions(ranking->spec))
        unrank_shorter(ranking, FIGURE_INPUT_TOKENS, "counted shorter prompts");
    ranking->drift = drift_of(ranking);
    qsort_r(ranking->entries, ranking->count, sizeof *ranking->entries, compare_entries, ranking);
    ranking->outcome = decide(ranking, load_count);
}
