/* The points of `--find-max`. */
#include <math.h>

#include "experiment/specs.h"

static const double highest_concurrency = 4096, highest_rate_per_s = 65536;

static int64_t most_streams(const struct plan *plan) {
    const struct number_list *bounds = &plan->load.concurrency;
    return bounds->count ? llround(bounds->items[bounds->count - 1]) : plan->load.max_concurrency;
}

/* Short steps find the neighbourhood. Within it, a burst or two would decide one of them. */
static bool is_near_the_end(const struct result *result) {
    for (size_t count = 1; count <= result->point_count; count++) {
        struct max_load max = max_load_of(result->points, count, &result->search);
        double low = max.held ? max.held->spec.load : 0;
        if (max.held && (max.next <= low || (max.failed && max.failed->spec.load <= 2 * low)))
            return true;
    }
    return false;
}

static struct point_spec step_for(const struct experiment *experiment, double load) {
    const struct plan *plan = experiment->plan;
    struct point_spec spec = spec_for(experiment, plan->workload.lengths.items[0], load, 1);
    spec.repeat = result_next_repeat(experiment->result, spec.label);
    if (point_spec_is_random(&spec) && !plan->load.requests.given && !plan->load.duration_ns &&
        is_near_the_end(experiment->result))
        spec.measure.requests = max_load_fewest_requests(plan->rules.attainment);
    return spec;
}

static bool search(struct experiment *experiment, struct error *err) {
    const struct plan *plan = experiment->plan;
    const struct number_list *bounds = plan_loads(plan);
    struct result *result = experiment->result;
    bool is_rate = plan->load.kind == LOAD_RATE;
    result->search = (struct search_limits){plan->rules.attainment, is_rate,
                                            bounds->count ? bounds->items[0] : 0,
                                            bounds->count > 1 ? bounds->items[1]
                                            : is_rate         ? highest_rate_per_s
                                                              : highest_concurrency};
    if (!run_prepare(experiment->run, err))
        return false;
    for (double load;
         (load = max_load_of(result->points, result->point_count, &result->search).next) > 0;) {
        struct point_spec spec = step_for(experiment, load);
        size_t count = result->point_count;
        if (plan->launch.relaunch && run_folder(experiment->run) &&
            !run_relaunch(experiment->run, err))
            return false;
        /* A server that this load killed can be had again only by a fresh launch. */
        if (!run_measure(experiment->run, &spec, 0, err) &&
            !(plan->launch.relaunch && result->point_count > count &&
              result->points[count].ending == ENDING_SERVER_LOST && !run_signal(experiment->run)))
            return false;
    }
    return true;
}

const struct design search_design = {most_streams, .measure = search};
