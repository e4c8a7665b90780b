#include "experiment/sweep.h"

#include <math.h>

#include "base/console.h"
#include "base/json.h"
#include "experiment/gating.h"
#include "experiment/specs.h"

enum { OPEN_SWEEP_STEPS = 9 }; /* 1 to 256 */
static const double least_growth = 1.05;

static int64_t most_streams(const struct plan *plan) {
    const struct number_list *loads = plan_loads(plan);
    int64_t streams = loads->count ? max_i64(plan->load.max_concurrency, plan->load.warmup_batch)
                                   : 1 << (OPEN_SWEEP_STEPS - 1);
    for (size_t i = 0; !load_is_open(plan->load.kind) && i < loads->count; i++)
        streams = max_i64(streams, llround(loads->items[i]));
    return streams;
}

/* An open sweep takes the baseline's loads. Without one, it has every step that it could take if
 * `whole_ladder`, and otherwise none. The caller frees the items. */
static struct number_list loads_of(const struct experiment *experiment, bool whole_ladder) {
    const struct number_list *listed = plan_loads(experiment->plan);
    struct number_list loads = {0};
    for (size_t i = 0; i < listed->count; i++)
        APPEND(loads.items, loads.count) = listed->items[i];
    const char *label;
    json_t *point;
    json_object_foreach (listed->count ? NULL : json_object_get(gating_case(experiment), "points"),
                         label, point) {
        double load = point_label_load(label);
        bool is_new = load >= 1 && load <= MAX_STREAMS;
        for (size_t i = 0; i < loads.count; i++)
            is_new &= loads.items[i] != round(load);
        if (is_new)
            APPEND(loads.items, loads.count) = round(load);
    }
    for (int step = 0, steps = whole_ladder && !loads.count ? OPEN_SWEEP_STEPS : 0; step < steps;
         step++)
        APPEND(loads.items, loads.count) = 1 << step;
    return loads;
}

static struct point_specs specs_of(const struct experiment *experiment, bool whole_ladder) {
    const struct lengths_list *pairs = &experiment->plan->workload.lengths;
    struct number_list loads = loads_of(experiment, whole_ladder);
    struct point_specs specs = {0};
    for (size_t pair = 0; pair < pairs->count; pair++)
        for (size_t step = 0; step < loads.count; step++)
            APPEND(specs.items, specs.count) =
                spec_for(experiment, pairs->items[pair], loads.items[step], 1);
    free(loads.items);
    return specs;
}

struct point_specs sweep_specs(const struct experiment *experiment) {
    return specs_of(experiment, true);
}

size_t sweep_repeats(const struct experiment *experiment) {
    const struct plan *plan = experiment->plan;
    return plan->gate.baseline && !plan_has(plan, "repeats") ? case_repeats(gating_case(experiment))
                                                             : (size_t)plan->load.repeats;
}

static json_t *labels_of(struct point_specs specs) {
    json_t *labels = json_object();
    for (size_t i = 0; i < specs.count; i++)
        json_object_set_new(labels, specs.items[i].label, json_object());
    free(specs.items);
    return labels;
}

static bool check(struct experiment *experiment, struct error *err) {
    json_t *labels = plan_loads(experiment->plan)->count ? labels_of(specs_of(experiment, false))
                                                         : json_object();
    bool ok = gating_admits(experiment, labels, err);
    json_decref(labels);
    return ok;
}

/* If the server gives no token counts, requests per second stand in. */
static double speed_of(const struct summary *point) {
    double speed = summary_figure(point, point->throughput);
    return speed > 0 ? speed : summary_figure(point, FIGURE_REQUESTS_PER_S);
}

/* The first repeat of an open sweep, which finds out its points. */
static bool climb(struct experiment *experiment, struct error *err) {
    struct point_specs specs = sweep_specs(experiment);
    bool ok = true, has_levelled = false;
    double best_speed = 0;
    for (size_t i = 0; ok && i < specs.count; i++) {
        if (i % OPEN_SWEEP_STEPS && has_levelled)
            continue;
        gating_match_spec(experiment, &specs.items[i]);
        if (!result_find(experiment->result, specs.items[i].label) &&
            !(ok = run_measure(experiment->run, &specs.items[i], 0, err)))
            break;
        double speed = speed_of(result_find(experiment->result, specs.items[i].label));
        has_levelled = !(speed > (i % OPEN_SWEEP_STEPS ? best_speed : 0) * least_growth);
        best_speed = speed;
    }
    free(specs.items);
    return ok;
}

/* Leaves out the points that have had `most_repeats`, as they may have in a run that is resumed. */
static bool repeat_points(struct experiment *experiment, const json_t *labels, size_t most_repeats,
                          size_t point_count, struct error *err) {
    struct point_specs specs = sweep_specs(experiment);
    bool ok = true, is_fresh = !experiment->plan->launch.relaunch || !run_folder(experiment->run);
    for (struct point_spec *spec = specs.items; ok && spec < specs.items + specs.count; spec++) {
        spec->repeat = result_next_repeat(experiment->result, spec->label);
        if (!json_object_get(labels, spec->label) || (size_t)spec->repeat > most_repeats)
            continue;
        gating_match_spec(experiment, spec);
        ok = (is_fresh || run_relaunch(experiment->run, err)) &&
             run_measure(experiment->run, spec, point_count, err);
        is_fresh = true;
    }
    free(specs.items);
    return ok;
}

static bool measure_doubtful(void *experiment, const json_t *labels, struct error *err) {
    console_say("measuring %zu doubtful point%s again", json_object_size(labels),
                json_object_size(labels) > 1 ? "s" : "");
    return repeat_points(experiment, labels, SIZE_MAX, 0, err);
}

static bool sweep(struct experiment *experiment, struct error *err) {
    const struct plan *plan = experiment->plan;
    if (!run_prepare(experiment->run, err) || !check(experiment, err))
        return false;
    const json_t *baseline = gating_case(experiment);
    size_t repeats = sweep_repeats(experiment), done = 0;
    json_t *labels = labels_of(specs_of(experiment, false));
    bool ok = true;
    if (!plan_loads(plan)->count && baseline) {
        json_decref(labels);
        labels = json_copy(json_object_get(baseline, "points"));
    } else if (!json_object_size(labels)) {
        ok = climb(experiment, err);
        done = 1;
        for (size_t i = 0; i < experiment->result->point_count; i++)
            json_object_set_new(labels, experiment->result->points[i].spec.label, json_object());
    }
    for (; ok && done < repeats; done++)
        ok = repeat_points(experiment, labels, done + 1, repeats * json_object_size(labels), err);
    json_decref(labels);
    return ok && gating_settle(experiment, repeats, measure_doubtful, err);
}

const struct design sweep_design = {most_streams, sweep, .check = check};
