#include "analysis/ladder.h"

#include <stdlib.h>

#include "analysis/class_search.h"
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

static bool misses_slo(const struct summary *step, const struct point_rules *rules) {
    return goodput_verdict(&step->goodput, rules->attainment) == SLO_MISSED;
}

/* Slow requests can make a step invalid too, but they are for the SLO to judge. */
static bool broke_down(const struct summary *step, const struct point_rules *rules) {
    bool is_slow = ending_is_cut_off(step->ending) || step->overloaded ||
                   (step->goodput.measured && misses_slo(step, rules));
    return step->ending == ENDING_REFUSED || step->ending == ENDING_SERVER_LOST ||
           (rules->max_error_rate > 0 && class_failing(step, rules->max_error_rate)) ||
           (summary_is_invalid(step) && !step->whole.measured.failed && !blames_client(step) &&
            !is_slow);
}

static double shortfall_of(const struct summary *step) {
    return 1 - ratio(step->rates.achieved_per_s, step->rates.offered_per_s);
}

/* Chance moves the finished requests by about the root of their number. In a mix, that is of all
 * classes, where the goodput is of one. */
static double shortfall_by_chance(const struct summary *step) {
    return ratio(2, sqrt((double)max_i64(step->goodput.measured, step->whole.measured.ok)));
}

static bool queues_beyond_capacity(const struct summary *step) {
    return step->queue.queued_share > 0.5 && step->wait_slope > 0;
}

/* A loose SLO can hold for one step on a queue that would grow without end. A search can measure
 * a load again, so it acts on less than the finding of overload does. */
static bool falls_behind(const struct summary *step, const struct step_evidence *evidence,
                         const struct point_rules *rules) {
    bool is_random = point_spec_is_random(&step->spec);
    double least_shortfall = is_random ? 0.02 : 0.005;
    bool is_short =
        shortfall_of(step) > fmax(is_random ? shortfall_by_chance(step) : 0, least_shortfall);
    return step->overloaded || ((queues_beyond_capacity(step) ||
                                 (is_short && evidence->least_wait_slope > least_shortfall)) &&
                                !misses_slo(step, rules));
}

enum load_limit step_limit(const struct summary *step, const struct step_evidence *evidence,
                           const struct point_rules *rules) {
    const struct request_counts *measured = &step->whole.measured;
    if (blames_client(step))
        return LIMIT_CLIENT;
    if (broke_down(step, rules) ||
        (double)measured->failed > rules->max_error_rate * (double)measured->sent)
        return LIMIT_FAILURES;
    if (falls_behind(step, evidence, rules))
        return LIMIT_OVERLOAD;
    return misses_slo(step, rules) ? LIMIT_SLO : LIMIT_NONE;
}

/* A step that was cut off can show that a load fails, but not that it holds. */
static bool is_silent(struct search_steps steps, size_t index, const struct point_rules *rules) {
    const struct summary *step = &steps.points[index];
    return ending_is_cut_off(step->ending) &&
           ((!step->goodput.measured && !step->overloaded) ||
            step_limit(step, &steps.evidence[index], rules) == LIMIT_NONE);
}

/* The rate at which a step finished requests while it had more than it could take; or NaN. A
 * server that is filling puts its work into replies that have yet to end, so it can finish more. */
static double capacity_shown(const struct summary *step, const struct step_evidence *evidence) {
    if (blames_client(step) || evidence->is_filling ||
        !(step->overloaded || (queues_beyond_capacity(step) && !ending_is_cut_off(step->ending))))
        return NAN;
    /* With no queue to go by, it must have turned its requests over, and not just filled up. */
    bool has_turned_over = (double)step->whole.measured.ok >= 2 * step->concurrency.mean;
    /* A few bunched arrivals can end a step on a server that nearly kept up. */
    bool is_chance =
        point_spec_is_random(&step->spec) && step->ending != ENDING_COMPLETE &&
        1 - step->rates.achieved_per_s / step->spec.load < shortfall_by_chance(step) / 2;
    double per_s = has_turned_over && !is_chance ? step->rates.achieved_per_s : NAN;
    if (step->wait_slope > 0)
        per_s = step->queue.capacity_per_s;
    return per_s > 0 && per_s < step->spec.load ? per_s : NAN;
}

/* A step may have met a stall, or so much load that the server slowed down. A whole step that
 * finished clearly more shows that. */
static bool is_outdone(struct search_steps steps, double capacity_per_s) {
    for (const struct summary *step = steps.points; step < steps.points + steps.count; step++)
        if (!ending_is_cut_off(step->ending) &&
            step->rates.achieved_per_s >
                capacity_per_s * (1 + fmax(0.05, shortfall_by_chance(step) / 2)))
            return true;
    return false;
}

/* In a step that was cut off, the server may still have been filling, so whole steps come first. */
static double capacity_of(struct search_steps steps) {
    double sums[2] = {0}, requests[2] = {0}; /* of whole steps, and of the others */
    for (const struct summary *step = steps.points; step < steps.points + steps.count; step++) {
        double per_s = capacity_shown(step, &steps.evidence[step - steps.points]);
        if (isnan(per_s) || is_outdone(steps, per_s))
            continue;
        sums[ending_is_cut_off(step->ending)] += per_s * (double)step->whole.measured.ok;
        requests[ending_is_cut_off(step->ending)] += (double)step->whole.measured.ok;
    }
    size_t kind = requests[0] > 0 ? 0 : 1;
    return requests[kind] > 0 ? sums[kind] / requests[kind] : INFINITY;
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
    if (!falls_behind(step, evidence, rules) &&
        (!rung->best || step->goodput.attainment >= rung->best->goodput.attainment))
        rung->best = step;
    if (!rung->steps || broke_down(step, rules) || (has_failed && !tallies->broke_down))
        rung->worst = step;
    rung->steps++;
    rung->failed_steps += has_failed;
    rung->requests += requests;
    for (size_t i = 0; i < MOST_CLAUSES; i++) {
        const struct headroom *own = &evidence->headrooms[i];
        tallies->breaches[i] += round(requests * goodput_missed_share(&step->goodput, i));
        if (!(own->independent > 0))
            continue;
        tallies->headrooms[i].value += own->independent * own->value;
        tallies->headrooms[i].error += pow(own->independent * own->error, 2);
        tallies->headrooms[i].independent += own->independent;
    }
    /* `requests` leaves out those that --cancel picked, and the failures do not. */
    tallies->breaches[TEST_FAILURES] +=
        ceil((double)step->whole.measured.failed * (1 - step->spec.cancel_share));
    tallies->breaches[TEST_OVERLOAD] += falls_behind(step, evidence, rules) ? requests : 0;
    tallies->broke_down |= broke_down(step, rules);
    tallies->is_swamped |=
        falls_behind(step, evidence, rules) && shortfall_of(step) > shortfall_by_chance(step);
}

/* With a handful of breaches the interval is too bold, so one of them is let off. */
static bool surely_exceeds(double breaches, double requests, double independent,
                           double allowed_share) {
    double let_off = allowed_share > 0;
    return breaches > let_off &&
           share_interval(ratio(breaches - let_off, requests), independent).low > allowed_share;
}

static void judge_alone(struct rung *rung, const struct tallies *tallies,
                        const struct slo_clauses *clauses, const struct point_rules *rules) {

    rung->is_final = tallies->broke_down || tallies->client_steps > 1 ||
                     surely_exceeds(tallies->breaches[TEST_FAILURES], rung->requests,
                                    rung->requests, rules->max_error_rate);
    rung->surely_fails = rung->is_final || tallies->is_swamped;
    rung->surely_holds = rung->steps && !rung->failed_steps;
    rung->headroom = NAN;
    for (size_t i = 0; i < clauses->count; i++) {
        const struct headroom *sums = &tallies->headrooms[i];
        double headroom = ratio(sums->value, sums->independent);
        double margin =
            student_t(llround(fmax(sums->independent - 1, 2))) *
            combined_error(ratio(sqrt(sums->error), sums->independent), least_headroom_error);
        double independent = headroom < -margin ? rung->requests : sums->independent;
        rung->headroom = fmin(rung->headroom, headroom);
        rung->surely_holds &= headroom > margin;
        rung->surely_fails |= surely_exceeds(tallies->breaches[i], rung->requests, independent,
                                             1 - clauses->items[i].share);
    }
}

/* Where failures come now and then, a load is sure to hold only on enough requests. Those of higher
 * loads count for it too. */
static void doubt_rare_failures(struct ladder *ladder, const struct tallies *tallies,
                                double allowed_share) {
    bool are_rare = false;
    for (size_t i = 0; i < ladder->count; i++)
        are_rare |= tallies[i].breaches[TEST_FAILURES] > 0 && !ladder->rungs[i].is_final;
    for (size_t i = 0; are_rare && i < ladder->count; i++) {
        double failures = 0, requests = 0, least = 1;
        for (size_t j = i; j < ladder->count; j++) {
            failures += tallies[j].breaches[TEST_FAILURES];
            requests += ladder->rungs[j].requests;
            least = fmin(least, share_interval(ratio(failures, requests), requests).high);
        }
        ladder->rungs[i].surely_holds &= least <= allowed_share;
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
        if (rung->load > ladder->capacity_per_s)
            from[LIMIT_OVERLOAD] = fmin(from[LIMIT_OVERLOAD], rung->load);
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
static double load_after(struct search_steps steps, double below, const struct point_rules *rules) {
    double load = INFINITY;
    for (size_t i = 0; i < steps.count; i++)
        if (steps.points[i].spec.load > below && !is_silent(steps, i, rules))
            load = fmin(load, steps.points[i].spec.load);
    return load;
}

struct ladder ladder_of(struct search_steps steps, const struct point_rules *rules) {
    struct slo_clauses clauses = slo_clauses_of(&rules->slo, rules->attainment);
    struct ladder ladder = {.rungs = alloc_zeroed(steps.count, sizeof *ladder.rungs),
                            .capacity_per_s = capacity_of(steps)};
    struct tallies *tallies = alloc_zeroed(steps.count, sizeof *tallies);
    double load = load_after(steps, 0, rules);
    while (isfinite(load)) {
        struct rung *rung = &ladder.rungs[ladder.count];
        *rung = (struct rung){load, .limit = LIMIT_NONE};
        for (size_t i = 0; i < steps.count; i++)
            if (steps.points[i].spec.load == load && !is_silent(steps, i, rules) &&
                !is_outvoted(steps, i, rules))
                add_step(rung, &tallies[ladder.count], &steps.points[i], &steps.evidence[i], rules);
        judge_alone(rung, &tallies[ladder.count++], &clauses, rules);
        load = load_after(steps, load, rules);
    }
    doubt_rare_failures(&ladder, tallies, rules->max_error_rate);
    fit(&ladder, tallies, &clauses, rules);
    free(tallies);
    return ladder;
}
