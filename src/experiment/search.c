/* The points of `--find-max`. */
#include <math.h>

#include "experiment/answer_steps.h"
#include "experiment/search_step.h"
#include "experiment/specs.h"

static int64_t most_streams(const struct plan *plan) {
    const struct number_list *bounds = &plan->load.concurrency;
    return bounds->count ? llround(bounds->items[bounds->count - 1]) : plan->load.max_concurrency;
}

static struct point_spec step_for(const struct experiment *experiment, const struct max_load *max) {
    const struct plan *plan = experiment->plan;
    struct point_spec spec = spec_for(
        experiment, run_workload(experiment->run)->options->lengths.items[0], max->next, 1);
    spec.repeat = result_next_repeat(experiment->result, spec.label);
    /* Steps are pooled, so each needs lengths and arrivals of its own. */
    spec.draw = (int32_t)experiment->result->point_count;
    if (!plan->load.requests.given && !plan->load.duration_ns)
        search_step_set_length(&spec, max->next_requests);
    return spec;
}

/* A step too high must not take all of a budget. The fit can use a step of any length, and one that
 * ran out of time would do so again on the same share. */
static size_t steps_to_share_with(const struct result *result, const struct point_spec *spec) {
    const struct summary *last =
        result->point_count ? &result->points[result->point_count - 1] : NULL;
    if (result->max_load.is_fitted ||
        (last && last->ending == ENDING_OUT_OF_TIME && last->spec.load == spec->load))
        return 1;
    return result->max_load.next_requests ? 2 : 4;
}

static bool search(struct experiment *experiment, struct error *err) {
    const struct plan *plan = experiment->plan;
    struct result *result = experiment->result;
    result->search = search_bounds_of(plan);
    if (!run_prepare(experiment->run, err) || !answers_before_points(experiment, err))
        return false;
    result->search.session_requests =
        spec_for(experiment, (struct lengths){0}, 1, 1).session_requests;
    for (result->max_load = result_max_load(result); result->max_load.next > 0;) {
        struct point_spec spec = step_for(experiment, &result->max_load);
        struct step_watch watch;
        struct point_watcher watcher = step_watch_begin(&watch, &spec, &result->rules);
        size_t count = result->point_count;

        struct work_ahead ahead = {.points = steps_to_share_with(result, &spec),
                                   .launches_now =
                                       plan->launch.relaunch && run_folder(experiment->run)};
        if (!budget_allot(&experiment->budget, result, ahead, &spec)) {
            budget_add_stop(&experiment->budget, result, "ended the search before it had settled");
            break;
        }
        if (ahead.launches_now && !experiment_relaunch(experiment, err))
            return false;
        /* A server that this load killed can be had again only by a fresh launch. */
        if (!run_measure_watched(experiment->run, &spec, 0, watcher, err) &&
            !run_ran_out_of_time(experiment->run) &&
            !(plan->launch.relaunch && result->point_count > count &&
              result->points[count].ending == ENDING_SERVER_LOST && !run_signal(experiment->run)))
            return false;
    }
    return answers_after_points(experiment, err);
}

const struct design search_design = {most_streams, .measure = search};
