#include "experiment/answer_steps.h"

#include "base/json.h"
#include "experiment/gating.h"
#include "gate/baseline.h"
#include "run/answer_check.h"
#include "store/answers_json.h"

bool answers_are_wanted(const struct plan *plan) {
    if (plan->gate.answers)
        return !strcmp(plan->gate.answers, "check");
    return plan_is(plan, PAIRING) || plan->gate.baseline ||
           plan->load.repeats >= BASELINE_FEWEST_REPEATS;
}

static size_t reply_count(const struct answer_check *answers) {
    size_t count = 0;
    for (size_t i = 0; i < answers->fingerprints.count; i++)
        count += answers->fingerprints.items[i].replies.count;
    return count;
}

/* Earlier points keep their verdict, and are not joined by those of a server with other answers. */
static bool fingerprint_again(struct experiment *experiment, int64_t limit_ns, struct error *err) {
    struct answer_check *answers = &experiment->result->answers, earlier = *answers;
    *answers = (struct answer_check){0};
    bool ok = run_take_fingerprint(experiment->run, limit_ns, err);
    struct answers_verdict verdict = answers_judge(&earlier.fingerprints, &answers->fingerprints);
    if (ok && verdict.state == ANSWERS_CHANGED &&
        !rules_allow(experiment->plan->gate.allow_different, "answers"))
        ok = fail(err,
                  "cannot resume, since the server's answers are not those that it gave before. %s "
                  "%s Start a new run, or add --allow-different answers",
                  verdict.reason, verdict.example);
    bool has_less =
        verdict.state != ANSWERS_CHANGED && reply_count(answers) < reply_count(&earlier);
    if (!ok || has_less || earlier.under_load.state == ANSWERS_CHANGED) {
        answers_fini(answers);
        *answers = earlier;
    } else {
        answers_fini(&earlier);
    }
    result_show_answers(experiment->result);
    return ok;
}

bool answers_before_points(struct experiment *experiment, struct error *err) {
    if (!answers_are_wanted(experiment->plan))
        return true;
    struct budget *budget = &experiment->budget;
    /* A budget keeps as much again for after the points. */
    budget->reserved_ns = budget_share_ns(budget, 0.1, USUAL_ANSWER_STEP_NS);
    return experiment->result->point_count
               ? fingerprint_again(experiment, budget->reserved_ns, err)
               : run_take_fingerprint(experiment->run, budget->reserved_ns, err);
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
    if (!answers_are_wanted(experiment->plan))
        return true;
    int64_t limit_ns = budget_take_reserve_ns(&experiment->budget);
    judge_against_baseline(experiment);
    return experiment->result->answers.under_load.state == ANSWERS_CHANGED ||
           run_check_loaded_answers(experiment->run, NULL, limit_ns, err);
}
