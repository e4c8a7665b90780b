#include "gate/gate.h"

#include "base/json.h"
#include "gate/answers.h"
#include "gate/baseline.h"
#include "gate/comparable.h"
#include "gate/judge.h"
#include "gate/megatron_view.h"

/* Two cases, in the terms of the baseline's definitions. */
struct pairing {
    struct judge judge;
    const json_t *baseline;
    json_t *run;
};

struct gate gate_for(const struct result_set *set, const json_t *baseline, const char *platform,
                     struct rule_texts texts) {
    bool has_cases =
        set->platforms ? !set->is_megatrons : json_object_size(json_at(baseline, "cases")) > 1;
    return (struct gate){.baseline = baseline,
                         .platform = set->platforms ? platform : NULL,
                         .matches_by_name = has_cases,
                         .texts = texts};
}

const json_t *gate_case(const struct gate *gate, const char *name, struct error *err) {
    json_t *cases = json_object_get(gate->baseline, "cases");
    const json_t *found = gate->matches_by_name ? json_object_get(cases, name) : json_first(cases);
    if (!found)
        error_set(err, ERROR_INPUT,
                  "not comparable: the case %s is missing from the baseline, which has %s%s; "
                  "record it, or pick with --case",
                  name, json_object_iter_key(json_object_iter(cases)),
                  json_object_size(cases) > 1 ? " and more" : "");
    return found;
}

static bool check_definitions(enum definitions baseline, enum definitions run, struct error *err) {
    if (baseline == run || (baseline == BY_MEGATRON && run == BY_LLMDYNO))
        return true;
    enum definitions foreign = baseline == BY_LLMDYNO ? run : baseline;
    bool can_convert = (baseline == BY_LLMDYNO || run == BY_LLMDYNO) && foreign != BY_SGLANG;
    return fail(err,
                "not comparable: the baseline's figures follow the definitions of %s and the run's "
                "those of %s, which differ in their window and in what they time%s%s",
                definitions_name(baseline), definitions_name(run),
                can_convert ? "; convert ours with llmdyno report RUN --format " : "",
                can_convert ? definitions_name(foreign) : "");
}

static bool check_valid(const json_t *one_case, const char *which, struct error *err) {
    return !json_at(one_case, "invalid") ||
           fail_run(err, "the %s cannot be compared: %s", which,
                    json_text_or(one_case, "invalid", "it is invalid"));
}

static bool check_unflattered(const json_t *one_case, const char *which, struct error *err) {
    return !json_at(one_case, "flattered") ||
           fail_run(err,
                    "the %s looks faster than its server is: %s; put that right, and run it again",
                    which, json_text_at(one_case, "flattered"));
}

/* The caller releases `pairing->run`, whatever this returns. */
static bool pair_up(struct pairing *pairing, const struct gate *gate, const json_t *figures,
                    const char *name, bool planned, struct error *err) {
    json_t *run = json_object_get(json_at(figures, "cases"), name), *other;
    struct judge *judge = &pairing->judge;
    *pairing = (struct pairing){.judge.definitions = figures_definitions(gate->baseline)};
    struct rule_texts texts = rule_texts_or_saved(gate->texts, json_at(run, "plan"));
    const char *key;
    if (!rules_parse(&judge->rules, &texts, &key, err) ||
        !check_definitions(judge->definitions, figures_definitions(figures), err) ||
        !check_valid(run, "run", err))
        return false;
    pairing->baseline = gate_case(gate, name, err);
    if (!pairing->baseline || !check_valid(pairing->baseline, "baseline", err) ||
        !check_unflattered(pairing->baseline, "baseline", err) ||
        !comparable_repeats(run, "the run", judge->rules.allow_different, err) ||
        !comparable_repeats(pairing->baseline, "the baseline", judge->rules.allow_different, err))
        return false;
    judge->is_flattered = json_at(run, "flattered");
    judge->is_own_baseline = baseline_was_recorded_from(pairing->baseline, run);
    json_object_foreach (json_object_get(gate->baseline, "cases"), key, other)
        judge->comparisons += judge_count(judge, other);
    pairing->run = judge->definitions == figures_definitions(figures) ? json_incref(run)
                                                                      : megatron_view_of(run, err);
    /* Megatron may call a data set by another name than our file's, so only lengths must match. */
    if (pairing->run && pairing->run != run && json_at(run, "workload.data"))
        json_object_set(json_object_get(pairing->run, "workload"), "dataset",
                        json_object_get(json_at(pairing->baseline, "workload"), "dataset"));
    return pairing->run &&
           comparable_workloads(pairing->baseline, pairing->run, &judge->rules, planned, err) &&
           judge_can_gate(judge, pairing->baseline, err);
}

/* A case's name also picks each of its varied runs. */
static bool picks(struct span picked, const char *name) {
    return !strncmp(name, picked.at, picked.len) && (!name[picked.len] || name[picked.len] == ' ');
}

static bool is_picked(const struct gate *gate, const char *name) {
    for (struct span rest = span_of(gate->only_cases ? gate->only_cases : ""), picked;
         span_split(&rest, ",", &picked);)
        if (picks(picked, name))
            return true;
    return !gate->only_cases;
}

static bool check_picks(const struct gate *gate, const json_t *names, struct error *err) {
    for (struct span rest = span_of(gate->only_cases ? gate->only_cases : ""), picked;
         gate->only_cases && span_split(&rest, ",", &picked);) {
        bool is_there = false;
        for (size_t i = 0; i < json_array_size(names); i++)
            is_there |= picks(picked, json_string_value(json_array_get(names, i)));
        if (!is_there)
            return fail(err, "the run has no case %.*s; check --case", (int)picked.len, picked.at);
    }
    return true;
}

static bool check_cases(const struct gate *gate, const json_t *names, struct error *err) {
    const char *name;
    json_t *unused;
    json_object_foreach (json_object_get(gate->baseline, "cases"), name, unused) {
        bool is_there = !gate->matches_by_name || !is_picked(gate, name);
        for (size_t i = 0; i < json_array_size(names); i++)
            is_there |= json_is_text(json_array_get(names, i), name);
        if (!is_there)
            return fail(err,
                        "not comparable: the case %s is missing from the run; run it too, record a "
                        "new baseline, or pick with --case",
                        name);
    }
    return true;
}

bool gate_admits(const struct gate *gate, const json_t *figures, const json_t *names, bool planned,
                 struct error *err) {
    struct pairing pairing;
    const char *name = json_object_iter_key(json_object_iter(json_object_get(figures, "cases")));
    bool ok = pair_up(&pairing, gate, figures, name, planned, err) &&
              (!names || check_cases(gate, names, err));
    /* An open sweep takes its loads from the baseline. */
    if (ok && json_object_size(json_at(pairing.run, "points")))
        ok = comparable_labels(pairing.baseline, pairing.run, &pairing.judge.rules,
                               pairing.judge.definitions == BY_MEGATRON, err);
    json_decref(pairing.run);
    return ok;
}

static void add_warnings(struct comparison *comparison, const char *side, const char *case_name,
                         const json_t *one_case) {
    size_t index;
    json_t *warning;
    json_array_foreach (json_at(one_case, "warnings"), index, warning)
        comparison_add(comparison, ENTRY_WARNING,
                       (struct comparison_entry){.side = side,
                                                 .case_name = case_name,
                                                 .point = json_text_or(warning, "point", "?"),
                                                 .check = json_text_or(warning, "check", "?"),
                                                 .message = json_text_or(warning, "message", "")});
}

static void compare_case(const struct gate *gate, const json_t *figures, const char *name,
                         struct comparison *comparison) {
    struct pairing pairing;
    struct error err;
    const char *shown = strcmp(name, UNNAMED_CASE) ? name : NULL;
    const json_t *run = json_object_get(json_at(figures, "cases"), name);
    add_warnings(comparison, "baseline", shown, gate_case(gate, name, &err));
    add_warnings(comparison, "run", shown, run);
    struct comparison *own = comparison_new(NULL);
    bool ok = pair_up(&pairing, gate, figures, name, false, &err);
    /* A gain that comes with other answers is no gain. */
    if (pairing.baseline && pairing.judge.definitions == BY_LLMDYNO &&
        !rules_allow(pairing.judge.rules.allow_different, "answers"))
        pairing.judge.is_flattered |= gate_add_answers(comparison, shown, pairing.baseline, run);
    /* Megatron's script fails a missing batch like a slow one, and ignores an extra one. */
    bool is_megatrons = pairing.judge.definitions == BY_MEGATRON;
    if (ok && is_megatrons)
        comparison_add_note(own, "By Megatron's definitions and rule: the tolerance alone decides, "
                                 "and a large gain in throughput fails too.");
    if (ok && pairing.judge.definitions == BY_SGLANG)
        comparison_add_note(own, "By SGLang's definitions. Its results record failed requests only "
                                 "with --output-details.");
    if (ok && json_at(pairing.run, "has_failures"))
        comparison_add_note(
            own,
            "Some of the run's requests failed, within --max-error-rate, and are in no figure.");
    if (ok && json_at(pairing.run, "has_stalls"))
        comparison_add_note(own, "Left out: repeats in which llmdyno itself was stalled.");
    if (ok && pairing.judge.rules.allow_different)
        comparison_add_note(own, "Allowed to differ: %s.", pairing.judge.rules.allow_different);
    if (ok && json_is_text(json_at(pairing.run, "workload.hardware"), "simulated"))
        comparison_add_note(own, "The figures are simulated.");
    if (ok &&
        (is_megatrons ||
         comparable_labels(pairing.baseline, pairing.run, &pairing.judge.rules, false, &err)) &&
        judge_case(&pairing.judge, shown, pairing.baseline, pairing.run, own, &err) &&
        /* A regression stands even if the run looks better than its server is. */
        (own->verdict == VERDICT_REGRESSED || check_unflattered(run, "run", &err)))
        comparison_merge(comparison, own);
    else
        comparison_add_error(comparison, shown, &err);
    comparison_free(own);
    json_decref(pairing.run);
}

/* Beside a figure that may be worse, a new baseline would accept that too. */
static bool has_only_gains(const struct comparison *comparison) {
    const struct comparison_entries *rows = &comparison->entries[ENTRY_ROW];
    size_t gains = 0, passes = 0;
    for (size_t i = 0; i < rows->count; i++) {
        enum verdict verdict = rows->items[i].verdict;
        gains += verdict == VERDICT_IMPROVED || verdict == VERDICT_TOO_FAST;
        passes += verdict == VERDICT_PASS;
    }
    return gains && gains + passes == rows->count && !comparison->entries[ENTRY_ERROR].count &&
           !comparison_answers_changed(comparison);
}

struct comparison *gate_compare(const struct gate *gate, const json_t *figures, bool whole) {
    struct comparison *comparison = comparison_new(gate->platform);
    json_t *names = json_array(), *one_case;
    bool notes_cases = whole && gate->matches_by_name;
    const char *name;
    json_object_foreach (json_object_get(figures, "cases"), name, one_case) {
        if (!is_picked(gate, name))
            continue;
        json_array_append_new(names, json_string(name));
        whole &= !json_array_size(json_at(one_case, "plan.case"));
        compare_case(gate, figures, name, comparison);
    }
    struct error err;
    json_object_foreach (json_object_get(gate->baseline, "cases"), name, one_case)
        if (notes_cases &&
            (!is_picked(gate, name) || !json_object_get(json_at(figures, "cases"), name)))
            comparison_add_note(comparison, "Left out, since it was not picked: the case %s.",
                                name);
    if (!check_picks(gate, names, &err) ||
        (whole && !comparison->entries[ENTRY_ERROR].count && !check_cases(gate, names, &err)))
        comparison_add_error(comparison, NULL, &err);
    if (has_only_gains(comparison))
        comparison_add_note(comparison, "Some figures improved; record a new baseline, so that the "
                                        "gain is guarded.");
    json_decref(names);
    return comparison;
}

struct label {
    char text[sizeof((struct point_spec *)0)->label];
};

/* A part of a point can be measured only with the rest of it. */
static struct label whole_label(const char *label) {
    struct label whole;
    snprintf(whole.text, sizeof whole.text, "%s", label ? label : "");
    char *part = strstr(whole.text, PART_SEPARATOR);
    if (part)
        *part = '\0';
    return whole;
}

/* The points with a figure that more repeats could settle, and none that has failed already. */
static json_t *doubtful_labels(const struct comparison *comparison) {
    const struct comparison_entries *rows = &comparison->entries[ENTRY_ROW];
    json_t *labels = json_object();
    for (size_t i = 0; i < rows->count; i++)
        if (rows->items[i].verdict == VERDICT_INCONCLUSIVE && !rows->items[i].is_final)
            json_object_set(labels, whole_label(rows->items[i].point).text, json_true());
    for (size_t i = 0; i < rows->count; i++)
        if (rows->items[i].verdict > VERDICT_INCONCLUSIVE)
            json_object_del(labels, whole_label(rows->items[i].point).text);
    return labels;
}

/* It compares only after a whole round of repeats: each comparison is a chance for noise to pass.
 */
struct comparison *gate_settle(const struct gate *gate, const struct gate_runner *runner,
                               size_t repeats, size_t most, struct error *err) {
    for (size_t done = repeats;;) {
        json_t *figures = runner->figures(runner->context);
        struct comparison *comparison = gate_compare(gate, figures, false);
        json_t *labels = doubtful_labels(comparison);
        json_decref(figures);
        bool is_settled = !json_object_size(labels) || done >= most ||
                          comparison_answers_changed(comparison),
             ok = true;
        for (size_t i = 0; ok && !is_settled && i < repeats && done < most; i++, done++)
            ok = runner->repeat(runner->context, labels, err);
        json_decref(labels);
        if (is_settled)
            return comparison;
        comparison_free(comparison);
        if (!ok)
            return NULL;
    }
}
