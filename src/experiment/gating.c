#include "experiment/gating.h"

#include "base/json.h"
#include "compat/result_files.h"

static struct rule_texts texts_of(const struct plan *plan) {
    return (struct rule_texts){plan->gate.gated, plan->gate.tolerance, plan->gate.max_gain,
                               plan->gate.allow_different};
}

bool gating_open(struct experiment *experiment, struct error *err) {
    const struct plan *plan = experiment->plan;
    struct rule_texts texts = texts_of(plan);
    const char *faulty;
    if (!rules_parse(&(struct rules){0}, &texts, &faulty, err))
        return plan_blame(plan, faulty, err);
    if (!plan_check_allow_different(plan, err))
        return false;
    return !plan->gate.baseline || result_set_read(&experiment->baseline, plan->gate.baseline, err);
}

/* Before the server is up, a simulated engine or a meter that comes with it can still change the
 * platform. NULL if there is no telling. */
static const char *platform_so_far(const struct experiment *experiment) {
    const char *platform = experiment->result->setup.platform;
    const json_t *platforms = experiment->baseline.platforms;
    if (experiment->plan->gate.platform || run_server(experiment->run)->ready_ns ||
        (platform && json_object_get(platforms, platform)))
        return experiment->plan->gate.platform ? experiment->plan->gate.platform : platform;
    if (json_object_size(platforms) == 1 && !platform)
        return json_object_iter_key(json_object_iter((json_t *)platforms));
    if (json_object_get(platforms, "simulated"))
        return "simulated";
    return experiment->plan->power.sources.count ? NULL : platform;
}

static json_t *figures_of(void *context) {
    struct experiment *experiment = context;
    run_describe(experiment->run);
    return figures_of_result(experiment->result, run_report(experiment->run)->description);
}

bool gating_admits(struct experiment *experiment, const json_t *labels, struct error *err) {
    const struct plan *plan = experiment->plan;
    if (!plan->gate.baseline)
        return true;
    json_t *figures = figures_of(experiment);
    json_t *one_case = json_first(json_object_get(figures, "cases"));
    json_object_set(one_case, "points", (json_t *)labels);
    const char *platform = platform_so_far(experiment);
    bool ok = true;
    if (platform || !experiment->baseline.platforms) {
        const json_t *baseline = result_set_pick(&experiment->baseline, platform, err);
        experiment->gate =
            gate_for(&experiment->baseline, baseline,
                     setup_keep(&experiment->result->setup, platform), texts_of(plan));
        ok = baseline &&
             gate_admits(&experiment->gate, figures,
                         plan->picked_cases.count || plan->gate.has_own_baseline ? NULL
                                                                                 : plan->all_names,
                         !run_server(experiment->run)->ready_ns, err);
    }
    json_decref(figures);
    return ok;
}

const json_t *gating_case(const struct experiment *experiment) {
    return experiment->gate.baseline
               ? gate_case(&experiment->gate,
                           experiment->plan->name ? experiment->result->setup.case_name
                                                  : UNNAMED_CASE,
                           &(struct error){0})
               : NULL;
}

bool gating_settle(struct experiment *experiment, size_t repeats,
                   bool (*repeat)(void *experiment, const json_t *labels, struct error *err),
                   struct error *err) {
    enum { ROUNDS_OF_REPEATS = 4 };
    const struct plan *plan = experiment->plan;
    if (!plan->gate.baseline)
        return true;
    size_t most =
        plan->gate.max_repeats ? (size_t)plan->gate.max_repeats : ROUNDS_OF_REPEATS * repeats;
    run_report(experiment->run)->gate =
        gate_settle(&experiment->gate, &(struct gate_runner){figures_of, repeat, experiment},
                    repeats, most, err);
    return run_report(experiment->run)->gate;
}
