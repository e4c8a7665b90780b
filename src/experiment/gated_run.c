#include "experiment/gated_run.h"

#include "base/json.h"
#include "run/saving.h"

static struct rule_texts texts_of(const struct plan *plan) {
    return (struct rule_texts){plan->gate.gated, plan->gate.tolerance, plan->gate.max_gain,
                               plan->gate.allow_different};
}

bool run_gate_open(struct run *run, struct error *err) {
    const struct plan *plan = run->plan;
    struct rule_texts texts = texts_of(plan);
    const char *faulty;
    if (!rules_parse(&(struct rules){0}, &texts, &faulty, err))
        return plan_blame(plan, faulty, err);
    return !plan->gate.baseline || side_read(&run->baseline, plan->gate.baseline, err);
}

/* Before the server is up, a simulated engine or a meter that comes with it can still change the
 * platform. NULL if there is no telling. */
static const char *platform_so_far(const struct run *run) {
    const char *platform = run->report.result.setup.platform;
    const json_t *platforms = run->baseline.platforms;
    if (run->plan->gate.platform || run->target.server.ready_ns ||
        (platform && json_object_get(platforms, platform)))
        return run->plan->gate.platform ? run->plan->gate.platform : platform;
    if (json_object_size(platforms) == 1 && !platform)
        return json_object_iter_key(json_object_iter((json_t *)platforms));
    return json_object_get(platforms, "simulated") ? "simulated"
           : run->plan->power.sources.count        ? NULL
                                                   : platform;
}

static json_t *figures_of(void *context) {
    struct run *run = context;
    json_t *figures = figures_new(BY_LLMDYNO), *result = run_to_json(run);
    json_object_set_new(result, "status", json_string("complete"));
    figures_add_result(figures, result);
    json_decref(result);
    return figures;
}

bool run_gate_admits(struct run *run, const json_t *labels, struct error *err) {
    const struct plan *plan = run->plan;
    if (!plan->gate.baseline)
        return true;
    json_t *figures = figures_of(run);
    json_t *one_case = json_first(json_object_get(figures, "cases"));
    json_object_set(one_case, "points", (json_t *)labels);
    const char *platform = platform_so_far(run);
    bool ok = true;
    if (platform || !run->baseline.platforms) {
        const json_t *baseline = side_pick(&run->baseline, platform, err);
        run->gate = gate_for(&run->baseline, baseline,
                             platform ? text_store_keep(&run->texts, copy_text(platform)) : NULL,
                             texts_of(plan));
        ok = baseline &&
             gate_admits(&run->gate, figures,
                         plan->picked_cases.count || plan->gate.has_own_baseline ? NULL
                                                                                 : plan->all_names,
                         !run->target.server.ready_ns, err);
    }
    json_decref(figures);
    return ok;
}

const json_t *run_gate_case(const struct run *run) {
    return run->gate.baseline
               ? gate_case(&run->gate,
                           run->plan->name ? run->report.result.setup.case_name : UNNAMED_CASE,
                           &(struct error){0})
               : NULL;
}

bool run_gate_settle(struct run *run, size_t repeats,
                     bool (*repeat)(void *run, const json_t *labels, struct error *err),
                     struct error *err) {
    enum { ROUNDS_OF_REPEATS = 4 };
    const struct plan *plan = run->plan;
    if (!plan->gate.baseline)
        return true;
    size_t most =
        plan->gate.max_repeats ? (size_t)plan->gate.max_repeats : ROUNDS_OF_REPEATS * repeats;
    run->report.gate =
        gate_settle(&run->gate, &(struct gate_runner){figures_of, repeat, run}, repeats, most, err);
    return run->report.gate;
}
