#include "experiment/answer_steps.h"

#include "base/json.h"
#include "experiment/gating.h"
#include "gate/baseline.h"
#include "run/answer_check.h"
#include "store/answers_json.h"

static bool is_wanted(const struct plan *plan) {
    if (plan->gate.answers)
        return !strcmp(plan->gate.answers, "check");
    return plan->gate.baseline || plan->load.repeats >= BASELINE_FEWEST_REPEATS;
}

bool answers_before_points(struct experiment *experiment, struct error *err) {
    if (!is_wanted(experiment->plan))
        return true;
    struct budget *budget = &experiment->budget;
    /* A budget keeps as much again for after the points. */
    budget->reserved_ns = budget_share_ns(budget, 0.1, USUAL_ANSWER_STEP_NS);
    return run_take_fingerprint(experiment->run, budget->reserved_ns, err);
}

static void judge_against_baseline(struct experiment *experiment) {
    struct answer_check *answers = &experiment->result->answers;
    struct answer_fingerprints reference;
    if (answer_fingerprints_from_json(&reference, json_at(gating_case(experiment), "answers")) &&
        reference.count && !rules_allow(experiment->plan->gate.allow_different, "answers"))
        answers->against_baseline = answers_judge(&reference, &answers->fingerprints);
    answer_fingerprints_fini(&reference);
    result_show_answers(experiment->result);
}

bool answers_after_points(struct experiment *experiment, struct error *err) {
    if (!is_wanted(experiment->plan))
        return true;
    int64_t limit_ns = budget_take_reserve_ns(&experiment->budget);
    judge_against_baseline(experiment);
    return run_check_loaded_answers(experiment->run, NULL, limit_ns, err);
}
