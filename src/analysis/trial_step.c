#include "analysis/trial_step.h"

#include <stdlib.h>

#include "analysis/class_search.h"

struct standing {
    enum load_limit limit;
    double headroom;
};

static void judge_class(const struct summary *step, const struct step_evidence *evidence,
                        const struct point_rules *rules, struct standing *all) {
    enum load_limit limit = step_limit(step, evidence, rules);
    if (limit != LIMIT_NONE && (all->limit == LIMIT_NONE || limit > all->limit))
        all->limit = limit;
    for (size_t i = 0; i < MOST_CLAUSES; i++)
        if (evidence->headrooms[i].independent > 0)
            all->headroom = fmin(all->headroom, evidence->headrooms[i].value);
}

/* A mix stands as its worst class does. */
static struct standing standing_of(const struct summary *step, const struct step_evidence *evidence,
                                   const struct point_rules *rules) {
    struct standing standing = {LIMIT_NONE, INFINITY};
    if (!step->spec.class_count)
        judge_class(step, evidence, rules, &standing);
    for (size_t i = 0; i < step->spec.class_count; i++) {
        struct summary own = class_step_of(step, i);
        struct point_rules own_rules = class_rules_of(rules, i);
        judge_class(&own, &evidence->classes[i], &own_rules, &standing);
    }
    return standing;
}

/* Requests that starve are in no latency, but take nothing from the throughput. */
static const struct finding *flattering_finding(const struct summary *step) {
    for (size_t i = 0; i < step->findings.count; i++) {
        const struct finding *finding = &step->findings.items[i];
        if (check_specs[finding->check].flatters && finding->check != CHECK_REQUESTS_STARVED)
            return finding;
    }
    return NULL;
}

static double score_by(const struct tuning *tuning, const struct summary *step,
                       enum figure figure) {
    double value = summary_figure(step, figure);
    if (figure_specs[figure].direction == LOWER_IS_BETTER)
        return ratio(1, value);
    return tuning->is_per_gpu ? value / step->gpu_count : value;
}

/* The objective as if every request had met the SLO. */
static enum figure raw_figure(enum figure objective) {
    return objective == FIGURE_GOOD_OUTPUT_TOKENS_PER_S ? FIGURE_OUTPUT_TOKENS_PER_S
           : objective == FIGURE_GOOD_REQUESTS_PER_S    ? FIGURE_REQUESTS_PER_S
                                                        : objective;
}

/* A server that cannot keep up with a rate has no lasting latency, so throughput decides. */
static void settle_objective(struct tuning *tuning, const struct summary *step,
                             enum load_limit limit) {
    if (tuning->objective == FIGURE_E2E && limit == LIMIT_OVERLOAD && step->spec.kind == LOAD_RATE)
        tuning->objective = step->throughput;
    tuning->is_per_gpu =
        step->gpu_count > 0 && figure_specs[tuning->objective].direction == HIGHER_IS_BETTER;
    tuning->is_settled = true;
}

/* At a given load, a limit matters only where the objective would not show it. */
static bool is_within(const struct tuning *tuning, const struct summary *step,
                      enum load_limit limit) {
    bool is_amount = figure_specs[tuning->objective].direction == HIGHER_IS_BETTER;
    if (tuning->searches_load || !is_amount) {
        bool starves = findings_contain(&step->findings, CHECK_REQUESTS_STARVED) &&
                       (slo_is_set(&step->goodput.slo) || !is_amount);
        bool is_replay = step->spec.kind == LOAD_TRACE || step->spec.kind == LOAD_RATE_PLAN;
        return !starves && step->ending == ENDING_COMPLETE &&
               (limit == LIMIT_NONE || (limit == LIMIT_OVERLOAD && is_replay));
    }
    return step->ending == ENDING_COMPLETE || step->ending == ENDING_OVERLOADED;
}

static char *cause_of(const struct summary *step, enum load_limit limit) {
    const struct finding *invalid = findings_first_invalid(&step->findings);
    const char *label = step->spec.label;
    if (summary_ran_out_of_time(step))
        return format_text("at %s it was far slower than the others", label);
    if (invalid && (limit == LIMIT_FAILURES || limit == LIMIT_CLIENT))
        return format_text("%s at %s: %s", invalid->name, label, invalid->message);
    if (limit == LIMIT_FAILURES || limit == LIMIT_CLIENT)
        return format_text("requests failed at %s", label);
    return format_text(
        limit == LIMIT_SLO ? "it missed the SLO at %s" : "it did not keep up with %s", label);
}

struct step_verdict trial_judge_step(struct tuning *tuning, const struct summary *step,
                                     const struct step_evidence *evidence,
                                     const struct point_rules *rules) {
    const double overloaded_headroom = -0.2;
    struct standing standing = standing_of(step, evidence, rules);
    const struct finding *flattering = flattering_finding(step);
    if (standing.limit == LIMIT_CLIENT)
        return (struct step_verdict){STEP_WAS_STALLED, .cause = cause_of(step, LIMIT_CLIENT)};
    if (flattering)
        return (struct step_verdict){
            STEP_SPOILS_TRIAL,
            .cause = format_text("it %s, so it looks faster than it is (%s)",
                                 check_specs[flattering->check].flatters, flattering->name)};
    if (standing.limit == LIMIT_FAILURES && !tuning->searches_load &&
        !summary_ran_out_of_time(step))
        return (struct step_verdict){STEP_SPOILS_TRIAL, .cause = cause_of(step, LIMIT_FAILURES)};
    if (!tuning->is_settled)
        settle_objective(tuning, step, standing.limit);
    if (tuning->is_per_gpu && !(step->gpu_count > 0))
        return (struct step_verdict){
            STEP_SPOILS_TRIAL,
            .cause = copy_text("its number of GPUs is unknown; add --gpu-count")};
    struct climb_step own = {step->spec.load, score_by(tuning, step, tuning->objective),
                             score_by(tuning, step, raw_figure(tuning->objective)),
                             standing.headroom,
                             .window_ns = step->window_end_ns - step->window_start_ns};
    own.holds =
        own.score > 0 && !summary_ran_out_of_time(step) && is_within(tuning, step, standing.limit);
    if (!own.holds && standing.limit != LIMIT_SLO)
        own.headroom =
            standing.limit == LIMIT_FAILURES ? NAN : fmin(own.headroom, overloaded_headroom);
    return (struct step_verdict){STEP_COUNTS, own,
                                 own.holds ? NULL : cause_of(step, standing.limit)};
}

void step_verdict_fini(struct step_verdict *verdict) {
    free(verdict->cause);
    verdict->cause = NULL;
}

void trial_keep_figures(struct trial *trial, const struct summary *step,
                        const struct point_rules *rules) {
    trial->gpus = step->gpu_count;
    trial->output_tokens_per_s = summary_figure(step, FIGURE_OUTPUT_TOKENS_PER_S);
    trial->speed_per_user = summary_figure(step, FIGURE_DECODE_SPEED);
    trial->output_tokens = summary_figure(step, FIGURE_OUTPUT_TOKENS);
    trial->has_short_outputs = findings_contain(&step->findings, CHECK_SHORT_OUTPUTS);
    trial->misses_slo =
        slo_is_set(&rules->slo) && summary_verdict(step, rules->attainment) == SLO_MISSED;
    trial->label = copy_text(step->spec.label);
}
