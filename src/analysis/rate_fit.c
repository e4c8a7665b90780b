#include "analysis/rate_fit.h"

#include <stdlib.h>

#include "analysis/fit.h"
#include "base/memory.h"

enum { BLOCKS = 16, LEVELS = 256, FEWEST_JUDGED = 2 * BLOCKS };

/* A step further off than this factor brings a backlog, or a calm, from beyond any window. */
static const double reach = 1.5;

/* The time around a request in which arrivals are counted. */
struct window {
    double before_s, after_s;
};

struct problem {
    struct search_steps steps;
    size_t clause;
    double allowed_share, centre_per_s;
    double shape, judged, latency_s; /* of the steps within reach */
};

/* The judged requests by their place in time, and by the arrivals in their window. */
struct miss_table {
    struct window window;
    double arrivals_per_level;
    struct {
        double misses, count;
    } cells[BLOCKS][LEVELS];
};

struct miss_curve {
    struct share_run runs[LEVELS];
    size_t count;
};

static bool is_within_reach(const struct problem *problem, size_t step) {
    /* Behind a growing backlog, a request's fate depends on how late it came. */
    return problem->steps.evidence[step].arrival_count && !problem->steps.points[step].overloaded &&
           fabs(log(problem->steps.points[step].spec.load / problem->centre_per_s)) <= log(reach);
}

static void survey(struct problem *problem) {
    double latency_sum_s = 0, timed = 0;
    problem->judged = 0;
    for (size_t i = 0; i < problem->steps.count; i++) {
        if (!is_within_reach(problem, i))
            continue;
        const struct step_evidence *evidence = &problem->steps.evidence[i];
        const struct stats *e2e = &problem->steps.points[i].whole.figures[FIGURE_E2E];
        for (size_t j = 0; j < evidence->arrival_count; j++)
            problem->judged += evidence->arrivals[j].is_judged;
        latency_sum_s += e2e->count ? (double)e2e->count * e2e->mean / 1e3 : 0;
        timed += (double)e2e->count;
        problem->shape = problem->steps.points[i].spec.arrival_shape;
    }
    problem->latency_s = ratio(latency_sum_s, timed);
}

/* `place` counts the judged requests of all steps. */
static void add_step(struct miss_table *table, const struct problem *problem, size_t step,
                     double *place) {
    const struct step_arrival *arrivals = problem->steps.evidence[step].arrivals;
    size_t count = problem->steps.evidence[step].arrival_count;
    for (size_t i = 0, first = 0, end = 0; i < count; i++) {
        if (!arrivals[i].is_judged)
            continue;
        double from_s = arrivals[i].at_s - table->window.before_s,
               to_s = arrivals[i].at_s + table->window.after_s;
        while (arrivals[first].at_s < from_s)
            first++;
        while (end < count && arrivals[end].at_s <= to_s)
            end++;
        /* What a window has outside the step counts as usual. */
        double outside_s =
            fmax(arrivals[0].at_s - from_s, 0) + fmax(to_s - arrivals[count - 1].at_s, 0);
        double others =
            (double)(end - first - 1) + round(outside_s * problem->steps.points[step].spec.load);
        size_t block = (size_t)(BLOCKS * (*place)++ / problem->judged),
               level = (size_t)fmin(others / table->arrivals_per_level, LEVELS - 1);
        table->cells[block][level].misses += arrivals[i].missed >> problem->clause & 1;
        table->cells[block][level].count++;
    }
}

static void fill(struct miss_table *table, const struct problem *problem, struct window window) {
    double usual = problem->centre_per_s * (window.before_s + window.after_s), place = 0;
    double most = reach * usual + 5 * sqrt(usual / problem->shape);
    *table = (struct miss_table){window, .arrivals_per_level = ceil(most / LEVELS)};
    for (size_t step = 0; step < problem->steps.count; step++)
        if (is_within_reach(problem, step))
            add_step(table, problem, step, &place);
}

/* From all blocks but `left_out`, which may be BLOCKS. That one still stands for the levels above
 * all others: without the largest burst, the curve might never rise. */
static struct miss_curve curve_of(const struct miss_table *table, size_t left_out) {
    struct miss_curve curve = {0};
    bool others_reach = false;
    for (size_t level = LEVELS; level-- > 0;) {
        struct share_run *run = &curve.runs[level];
        run->level = (double)level * table->arrivals_per_level;
        for (size_t block = 0; block < BLOCKS; block++)
            others_reach |= block != left_out && table->cells[block][level].count > 0;
        for (size_t block = 0; block < BLOCKS; block++) {
            if (block == left_out && others_reach)
                continue;
            run->hits += table->cells[block][level].misses;
            run->count += table->cells[block][level].count;
        }
    }
    curve.count = fit_rising_shares(curve.runs, LEVELS);
    return curve;
}

/* The sum of the squared errors with which the curve tells the misses. */
static double unexplained(const struct miss_curve *curve) {
    double squares = 0;
    for (const struct share_run *run = curve->runs; run < curve->runs + curve->count; run++)
        squares += run->hits * (1 - run->hits / run->count);
    return squares;
}

/* A wait depends on the arrivals before a request, and its decoding on those after it too. How far
 * back a server remembers is not known, so the window is the one that explains the misses best. */
static void fill_best(struct miss_table *table, const struct problem *problem) {
    static const double latencies_before[] = {0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16},
                        latencies_after[] = {0, 0.4, 0.8};
    struct window best = {problem->latency_s, 0};
    double least = INFINITY;
    for (size_t i = 0; i < COUNT_OF(latencies_before); i++) {
        for (size_t j = 0; j < COUNT_OF(latencies_after); j++) {
            fill(table, problem,
                 (struct window){latencies_before[i] * problem->latency_s,
                                 latencies_after[j] * problem->latency_s});
            struct miss_curve curve = curve_of(table, BLOCKS);
            if (unexplained(&curve) < least) {
                least = unexplained(&curve);
                best = table->window;
            }
        }
    }

    fill(table, problem, best);
}

/* The chance of `others` or more around a request: that so many gamma-distributed gaps fit into the
 * window. It is Wilson and Hilferty's approximation. */
static double chance_of_at_least(double others, double per_s, struct window window, double shape) {
    /* A window on both sides of the request cuts one more gap in two. */
    double gaps = fmax(others * shape + (window.after_s > 0 ? (shape - 1) / 2 : 0), shape / 2);
    double room = shape * per_s * (window.before_s + window.after_s);
    return erfc(-(cbrt(room / gaps) - 1 + 1 / (9 * gaps)) * 3 * sqrt(gaps / 2)) / 2;
}

static double miss_share_at(const struct miss_curve *curve, double per_s, struct window window,
                            double shape) {
    double share = 0, before = 0;
    for (size_t i = 0; i < curve->count; i++) {
        const struct share_run *run = &curve->runs[i];
        share += (run->hits / run->count - before) *
                 (i ? chance_of_at_least(run->level, per_s, window, shape) : 1);
        before = run->hits / run->count;
    }
    return share;
}

/* The logarithm of the rate over the centre's, kept within `most` of 0. */
static double crossing(const struct problem *problem, const struct miss_table *table,
                       size_t left_out, double most) {
    struct miss_curve curve = curve_of(table, left_out);
    double low = -most, high = most;
    while (high - low > 1e-4) {
        double middle = (low + high) / 2;
        double share = miss_share_at(&curve, problem->centre_per_s * exp(middle), table->window,
                                     problem->shape);
        *(share <= problem->allowed_share ? &low : &high) = middle;
    }
    return (low + high) / 2;
}

/* The jackknife, over blocks that are long enough to hold whole bursts. */
static double margin_of(const struct problem *problem, const struct miss_table *table) {
    double crossings[BLOCKS];
    for (size_t block = 0; block < BLOCKS; block++)
        crossings[block] = crossing(problem, table, block, 2 * log(reach));
    double error = stats_of(crossings, BLOCKS).deviation * (BLOCKS - 1) / sqrt(BLOCKS);
    /* A few bursts that happen to agree make the blocks look more alike than they are. */
    double least_error = 0.2 / sqrt(problem->judged * problem->allowed_share);
    return student_t(BLOCKS - 1) * combined_error(error, least_error);
}

struct rate_fit rate_fit_of(struct search_steps steps, size_t clause, double allowed_share,
                            double guess_per_s) {
    struct problem problem = {steps, clause, allowed_share, .centre_per_s = guess_per_s};
    struct miss_table *table = alloc_zeroed(1, sizeof *table);
    struct rate_fit fit = {NAN, NO_INTERVAL};
    /* The second pass takes the steps around what the first has found. */
    for (int pass = 0; pass < 2; pass++) {
        survey(&problem);
        if (problem.judged < FEWEST_JUDGED || !(problem.latency_s > 0))
            break;
        fill_best(table, &problem);
        double offset = crossing(&problem, table, BLOCKS, 2 * log(reach));
        if (fabs(offset) > log(reach))
            break;
        double per_s = problem.centre_per_s * exp(offset), margin = margin_of(&problem, table);
        fit = (struct rate_fit){per_s, {per_s * exp(-margin), per_s * exp(margin)}};
        problem.centre_per_s = per_s;
    }
    free(table);
    return fit;
}
