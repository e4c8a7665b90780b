#include "run/search.h"

#include <math.h>

#include "run/point.h"
#include "run/run_workload.h"
#include "run/specs.h"

static const double highest_concurrency = 4096, highest_rate_per_s = 65536;

static int64_t most_streams(const struct plan *plan) {
    const struct number_list *bounds = &plan->concurrency;
    return bounds->count ? llround(bounds->items[bounds->count - 1]) : plan->max_concurrency;
}

static bool search(struct run *run, struct error *err) {
    const struct plan *plan = run->plan;
    const struct number_list *bounds = plan_loads(plan);
    struct result *result = &run->result;
    bool is_rate = plan->load_kind == LOAD_RATE;
    result->search =
        (struct search_limits){plan->attainment, is_rate, bounds->count ? bounds->items[0] : 0,
                               bounds->count > 1 ? bounds->items[1]
                               : is_rate         ? highest_rate_per_s
                                                 : highest_concurrency};
    if (!run_workload_prepare(run, err))
        return false;
    for (double load;
         (load = max_load_of(result->points, result->point_count, &result->search).next) > 0;) {
        struct point_spec spec = spec_for(run, plan->lengths.items[0], load, 1);
        spec.repeat = result_next_repeat(result, spec.label);
        size_t count = result->point_count;
        if (plan->relaunch && run->saved && !run_relaunch(run, err))
            return false;
        /* A server that this load killed can be had again only by a fresh launch. */
        if (!run_point(run, &spec, 0, err) &&
            !(plan->relaunch && result->point_count > count &&
              result->points[count].ending == ENDING_SERVER_LOST && !run->target.waiter.signal))
            return false;
    }
    return true;
}

const struct run_program search_program = {most_streams, .measure = search};
