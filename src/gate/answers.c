#include "gate/answers.h"

#include "base/json.h"
#include "store/answers_json.h"

static struct answers_verdict judge(const json_t *baseline, const json_t *run) {
    struct answer_fingerprints before, now;
    if (!answer_fingerprints_from_json(&before, json_at(baseline, "answers")))
        answer_fingerprints_fini(&before);
    if (!answer_fingerprints_from_json(&now, json_at(run, "answers")))
        answer_fingerprints_fini(&now);
    struct answers_verdict verdict = answers_judge(&before, &now);
    answer_fingerprints_fini(&before);
    answer_fingerprints_fini(&now);
    return verdict;
}

bool gate_add_answers(struct comparison *comparison, const char *case_name, const json_t *baseline,
                      const json_t *run) {
    const char *unchecked = "The answers were not compared";
    struct answers_verdict verdict = judge(baseline, run);
    if (!json_at(run, "answers") && json_at(run, "answer_note")) {
        comparison_add_note(comparison, "%s. %s", unchecked, json_text_at(run, "answer_note"));
    } else if (!json_at(baseline, "answers")) {
        comparison_add_note(comparison,
                            "%s, since the baseline has no fingerprint of them; record one from a "
                            "run with --answers check.",
                            unchecked);
    } else if (!json_at(run, "answers")) {
        comparison_add_note(comparison, "%s, since the run was made without --answers check.",
                            unchecked);
    } else if (verdict.state == ANSWERS_UNKNOWN) {
        comparison_add_note(comparison, "%s. %s", unchecked, verdict.reason);
    } else {
        bool has_changed = verdict.state == ANSWERS_CHANGED;
        char *message = answers_baseline_message(&verdict);
        comparison_add(
            comparison, ENTRY_ANSWERS,
            (struct comparison_entry){.case_name = case_name,
                                      .check = check_specs[CHECK_ANSWERS_CHANGED].name,
                                      .message = message,
                                      .verdict = has_changed ? VERDICT_REGRESSED : VERDICT_PASS});
        free(message);
        if (json_at(run, "answers_were_only_idle"))
            comparison_add_note(comparison, "The run's answers could be checked only while idle.");
    }
    return verdict.state == ANSWERS_CHANGED;
}
