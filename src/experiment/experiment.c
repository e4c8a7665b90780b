#include "experiment/experiment.h"

#include "experiment/gating.h"

static const struct design *design_of(const struct plan *plan) {
    if (plan_is(plan, COMMAND_PHASES))
        return &phase_grid_design;
    return plan->load.find_max ? &search_design : &sweep_design;
}

void experiment_init(struct experiment *experiment, const struct plan *plan,
                     struct run_choices choices) {
    *experiment =
        (struct experiment){.plan = &experiment->settled,
                            .asked = plan,
                            .settled = *plan,
                            .design = design_of(plan),
                            .has_other_ranks = choices.cluster && choices.cluster->size > 1};
    experiment->run = run_new(experiment->plan, choices);
    experiment->result = &run_report(experiment->run)->result;
}
static bool check(struct experiment *experiment, struct error *err) {
    return !experiment->design->check || experiment->design->check(experiment, err);
}

bool experiment_validate(struct experiment *experiment, struct error *err) {
    return gating_open(experiment, err) &&
           run_validate(experiment->run, experiment->design->most_streams(experiment->plan), err) &&
           check(experiment, err);
}

bool experiment_execute(struct experiment *experiment, struct error *err) {
    struct run *run = experiment->run;
    /* It is checked again before the launch, since the meters tell which platform this is. */
    bool ok = experiment_validate(experiment, err) && run_open(run, err) &&
              check(experiment, err) && run_start(run, err) &&
              experiment->design->measure(experiment, err);
    return run_close(run, ok, err);
}

void experiment_fini(struct experiment *experiment) {
    run_free(experiment->run);
    result_set_fini(&experiment->baseline);
}
