#include "analysis/ladder.h"

#include <stdlib.h>

#include "analysis/fit.h"
#include "base/memory.h"

/* A step is held to each clause of the SLO, and to these. */
enum { TEST_FAILURES = MOST_CLAUSES, TEST_OVERLOAD, TEST_COUNT };

/* A server is not the same from one step to the next, however alike one step's requests are. */
static const double least_headroom_error = 0.005;

static bool blames_client(const struct summary *step) {
    return step->failures[OUTCOME_CLIENT].count ||
           (summary_is_invalid(step) && !step->whole.measured.failed &&
            findings_contain(&step->findings, CHECK_CLIENT_OVERLOADED));
}

static bool broke_down(const struct summary *step) {
    return step->ending == ENDING_REFUSED || step->ending == ENDING_SERVER_LOST ||
           (summary_is_invalid(step) && !step->whole.measured.failed && !blames_client(step));
}

static double shortfall_of(const struct summary *step) {
    return 1 - ratio(step->rates.achieved_per_s, step->rates.offered_per_s);
}

/* Chance moves the finished requests by about the root of their number. */
static double shortfall_by_chance(const struct summary *step) {
    return ratio(2, sqrt((double)step->goodput.measured));
}

/* A loose SLO can hold for one step on a queue that would grow without end. A search can measure
 * a load again, so it acts on less than the finding of overload does. */
static bool falls_behind(const struct summary *step, const struct step_evidence *evidence,
                         const struct point_rules *rules) {
    const double least_shortfall = 0.02;
    bool is_short = shortfall_of(step) > (point_spec_is_random(&step->spec)
                                              ? fmax(shortfall_by_chance(step), least_shortfall)
                                              : least_shortfall);
    bool is_beyond_capacity = step->queue.queued_share > 0.5 && step->wait_slope > 0;
    return step->overloaded ||
           ((is_beyond_capacity || (is_short && evidence->least_wait_slope > least_shortfall)) &&
            goodput_verdict(&step->goodput, rules->attainment) != SLO_MISSED);
}

enum load_limit step_limit(const struct summary *step, const struct step_evidence *evidence,
                           const struct point_rules *rules) {
    const struct request_counts *measured = &step->whole.measured;
    if (blames_client(step))
        return LIMIT_CLIENT;
    if (broke_down(step) ||
        (double)measured->failed > rules->max_error_rate * (double)measured->sent)
        return LIMIT_FAILURES;
    if (falls_behind(step, evidence, rules))
        return LIMIT_OVERLOAD;
    return goodput_verdict(&step->goodput, rules->attainment) == SLO_MISSED ? LIMIT_SLO
                                                                            : LIMIT_NONE;
}

/* What a rung's steps add up to. */
struct tallies {
    double breaches[TEST_COUNT];
    struct headroom headrooms[MOST_CLAUSES]; /* sums, weighted by the independent requests */
    int client_steps;
    bool broke_down, is_swamped;
};

static double requests_of(const struct summary *step) {
    return fmax((double)step->goodput.measured, 1);
}

static void add_step(struct rung *rung, struct tallies *tallies, const struct summary *step,
                     const struct step_evidence *evidence, const struct point_rules *rules) {
    /* One stall of this machine says nothing about the server. */
    if (blames_client(step)) {
        if (tallies->client_steps++ || !rung->worst)
            rung->worst = step;
        return;
    }
    double requests = requests_of(step);
    bool has_failed = step_limit(step, evidence, rules) != LIMIT_NONE;
    if (!rung->best || step->goodput.attainment >= rung->best->goodput.attainment)
        rung->best = step;
    if (!rung->steps || broke_down(step) || (has_failed && !tallies->broke_down))
        rung->worst = step;
    rung->steps++;
    rung->failed_steps += has_failed;
    rung->requests += requests;
    for (size_t i = 0; i < MOST_CLAUSES; i++) {
        const struct headroom *own = &evidence->headrooms[i];
        tallies->breaches[i] += round(requests * (1 - fmax(step->goodput.clause_shares[i], 0)));
        tallies->headrooms[i].value += own->independent * own->value;
        tallies->headrooms[i].error += pow(own->independent * own->error, 2);
        tallies->headrooms[i].independent += own->independent;
    }
    tallies->breaches[TEST_FAILURES] += (double)step->whole.measured.failed;
    tallies->breaches[TEST_OVERLOAD] += falls_behind(step, evidence, rules) ? requests : 0;
    tallies->broke_down |= broke_down(step);
    tallies->is_swamped |=
        falls_behind(step, evidence, rules) && shortfall_of(step) > shortfall_by_chance(step);
}

static void judge_alone(struct rung *rung, const struct tallies *tallies,
                        const struct slo_clauses *clauses, const struct point_rules *rules) {
    struct interval failures =
        share_interval(ratio(tallies->breaches[TEST_FAILURES], rung->requests), rung->requests);
    rung->is_final =
        tallies->broke_down || tallies->client_steps > 1 || failures.low > rules->max_error_rate;
    rung->surely_fails = rung->is_final || tallies->is_swamped;
    rung->surely_holds = rung->steps && !rung->failed_steps;
    rung->headroom = NAN;
    for (size_t i = 0; i < clauses->count; i++) {
        const struct headroom *sums = &tallies->headrooms[i];
        double headroom = ratio(sums->value, sums->independent);
        double margin = student_t(llround(fmax(sums->independent - 1, 2))) *
                        hypot(ratio(sqrt(sums->error), sums->independent), least_headroom_error);
        double missed = ratio(tallies->breaches[i], rung->requests);
        rung->headroom = fmin(rung->headroom, headroom);
        rung->surely_holds &= headroom > margin;
        rung->surely_fails |= headroom < -margin || share_interval(missed, sums->independent).low >
                                                        1 - clauses->items[i].share;
    }
}

/* The lowest load from which the fitted share of breaches is too high; infinite if there is none.
 */
static double first_breach(const struct ladder *ladder, const struct tallies *tallies, size_t test,
                           double allowed_share) {
    struct share_run *runs = alloc_zeroed(ladder->count, sizeof *runs);
    for (size_t i = 0; i < ladder->count; i++)
        runs[i] = (struct share_run){ladder->rungs[i].load, tallies[i].breaches[test],
                                     ladder->rungs[i].requests};
    double load = INFINITY;
    for (size_t i = fit_rising_shares(runs, ladder->count); i-- > 0;)
        if (!share_reaches(allowed_share, runs[i].hits / runs[i].count))
            load = runs[i].level;
    free(runs);
    return load;
}

static void fit(struct ladder *ladder, const struct tallies *tallies,
                const struct slo_clauses *clauses, const struct point_rules *rules) {
    const double under_half = 0.499;
    double from[LIMIT_RANGE] = {
        [LIMIT_SLO] = INFINITY,
        [LIMIT_FAILURES] = first_breach(ladder, tallies, TEST_FAILURES, rules->max_error_rate),
        [LIMIT_OVERLOAD] = first_breach(ladder, tallies, TEST_OVERLOAD, under_half),
        [LIMIT_CLIENT] = INFINITY};
    for (size_t i = 0; i < clauses->count; i++)
        from[LIMIT_SLO] =
            fmin(from[LIMIT_SLO], first_breach(ladder, tallies, i, 1 - clauses->items[i].share));
    for (size_t i = 0; i < ladder->count; i++) {
        struct rung *rung = &ladder->rungs[i];
        if (tallies[i].broke_down)
            from[LIMIT_FAILURES] = fmin(from[LIMIT_FAILURES], rung->load);
        if (tallies[i].client_steps > 1 || !rung->steps)
            from[LIMIT_CLIENT] = fmin(from[LIMIT_CLIENT], rung->load);
        static const enum load_limit gravest_last[] = {LIMIT_SLO, LIMIT_OVERLOAD, LIMIT_FAILURES,
                                                       LIMIT_CLIENT};
        for (size_t j = 0; j < COUNT_OF(gravest_last); j++)
            if (rung->load >= from[gravest_last[j]])
                rung->limit = gravest_last[j];

        ladder->holding += rung->limit == LIMIT_NONE;
    }
}

/* A step in which most requests missed, at a load that held twice, met a stall. Pooled, it would
 * outweigh any number of others. */
static bool is_outvoted(struct search_steps steps, size_t index, const struct point_rules *rules) {
    const struct summary *step = &steps.points[index];
    int held = 0;
    for (size_t i = 0; i < steps.count; i++)
        held += steps.points[i].spec.load == step->spec.load &&
                step_limit(&steps.points[i], &steps.evidence[i], rules) == LIMIT_NONE;
    enum load_limit limit = step_limit(step, &steps.evidence[index], rules);
    return held > 1 && (limit == LIMIT_SLO || limit == LIMIT_OVERLOAD) &&
           (step->ending == ENDING_ABANDONED || step->goodput.attainment < 0.5);
}

/* The lowest load above `below`; infinite if there is none. */
static double load_after(struct search_steps steps, double below) {
    double load = INFINITY;
    for (size_t i = 0; i < steps.count; i++)
        if (steps.points[i].spec.load > below && !ending_is_partial(steps.points[i].ending))
            load = fmin(load, steps.points[i].spec.load);
    return load;
}

struct ladder ladder_of(struct search_steps steps, const struct point_rules *rules) {
    struct slo_clauses clauses = slo_clauses_of(&rules->slo, rules->attainment);
    struct ladder ladder = {.rungs = alloc_zeroed(steps.count, sizeof *ladder.rungs)};
    struct tallies *tallies = alloc_zeroed(steps.count, sizeof *tallies);
    double load = load_after(steps, 0);
    while (isfinite(load)) {
        struct rung *rung = &ladder.rungs[ladder.count];
        *rung = (struct rung){load, .limit = LIMIT_NONE};
        for (size_t i = 0; i < steps.count; i++)
            if (steps.points[i].spec.load == load && !ending_is_partial(steps.points[i].ending) &&
                !is_outvoted(steps, i, rules))
                add_step(rung, &tallies[ladder.count], &steps.points[i], &steps.evidence[i], rules);
        judge_alone(rung, &tallies[ladder.count++], &clauses, rules);
        load = load_after(steps, load);
    }
    fit(&ladder, tallies, &clauses, rules);
    free(tallies);
    return ladder;
}
