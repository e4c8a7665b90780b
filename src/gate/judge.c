#include "gate/judge.h"

#include <math.h>

#include "base/json.h"
#include "gate/change.h"
#include "gate/comparable.h"
#include "gate/result_set.h"

static const double megatron_max_gain = 0.2;
static const struct change unknown_change = {
    .baseline = NAN, .measured = NAN, .share = NAN, .low = NAN, .high = NAN};

enum choice { NOT_WANTED, NOT_IN_BASELINE, TOO_FEW_SAMPLES, GATED };

/* Naming a group gates its defaults, or all of it if it has none. */
static bool group_has_defaults(const char *group) {
    FOR_EACH_COLUMN (metric, IN_GATE)
        if (metric_is_default(metric) && !strcmp(metric->spec->gate.group, group))
            return true;
    return false;
}

static enum choice choose(const struct judge *judge, const json_t *point,
                          const struct figure_column *metric) {
    enum match match = judge->rules.picked[metric->index];
    bool is_there = json_object_get(point, metric->name);
    if (match == MATCH_EXACT)
        return is_there ? GATED : NOT_IN_BASELINE;
    /* Embeddings have no output, so their throughput is that of their input. */
    bool stands_in = metric->figure == FIGURE_INPUT_TOKENS_PER_S &&
                     !json_object_get(point, figure_specs[FIGURE_OUTPUT_TOKENS_PER_S].key);
    bool is_wanted = metric_is_default(metric) || stands_in ||
                     (match && !group_has_defaults(metric->spec->gate.group));
    if ((judge->rules.picks && !match) || !is_wanted ||
        metric->spec->gate.is_megatrons != (judge->definitions == BY_MEGATRON))
        return NOT_WANTED;
    if (!is_there)
        return NOT_IN_BASELINE;
    const json_t *requests = json_object_get(point, POINT_REQUESTS);
    return (requests ? change_mean_of(requests) : 0) < metric_fewest_samples(metric)
               ? TOO_FEW_SAMPLES
               : GATED;
}

size_t judge_count(const struct judge *judge, const json_t *baseline) {
    size_t count = 0;
    const char *label;
    json_t *point;
    json_object_foreach (json_object_get(baseline, "points"), label, point)
        FOR_EACH_COLUMN (metric, IN_GATE)
            count += choose(judge, point, metric) == GATED;
    return count;
}

static bool gates_some_of(const struct judge *judge, const json_t *point, const char *group) {
    FOR_EACH_COLUMN (metric, IN_GATE)
        if ((!group || !strcmp(metric->spec->gate.group, group)) &&
            choose(judge, point, metric) == GATED)
            return true;
    return false;
}

bool judge_can_gate(const struct judge *judge, const json_t *baseline, struct error *err) {
    const char *label;
    json_t *point;
    json_object_foreach (json_object_get(baseline, "points"), label, point) {
        FOR_EACH_COLUMN (metric, IN_GATE) {
            enum match match = judge->rules.picked[metric->index];
            const char *group = metric->spec->gate.group;
            if (match == MATCH_EXACT ? choose(judge, point, metric) != GATED
                                     : match && !gates_some_of(judge, point, group))
                return fail(err,
                            "the gated metric %s is missing from the baseline at %.100s; record "
                            "one that has it, or leave it out of --gate",
                            match == MATCH_EXACT ? metric->name : group, label);
        }
        if (!gates_some_of(judge, point, NULL))
            return fail(err, "the baseline has nothing to gate at %.100s; record it again", label);
    }
    return true;
}

static enum verdict verdict_on(const struct judge *judge, const struct figure_column *metric,
                               const struct change *change) {
    int better = metric->spec->direction == HIGHER_IS_BETTER ? 1 : -1;
    double max_gain = judge->rules.max_gain, tolerance = judge->rules.tolerances[metric->index];
    bool is_megatrons = judge->definitions == BY_MEGATRON;
    if (is_megatrons && better < 0)
        max_gain = NAN;
    else if (is_megatrons && isnan(max_gain))
        max_gain = megatron_max_gain;
    bool is_sure = is_megatrons || change_is_beyond_noise(change);
    if (fabs(change->measured - change->baseline) <= metric->spec->gate.floor)
        return VERDICT_PASS;
    if (change_exceeds(change, -better, tolerance))
        return is_sure ? VERDICT_REGRESSED : VERDICT_INCONCLUSIVE;
    if (judge->is_flattered)
        return VERDICT_PASS;
    if (change_exceeds(change, better, max_gain))
        return is_sure ? VERDICT_TOO_FAST : VERDICT_INCONCLUSIVE;
    return is_sure && change_exceeds(change, better, tolerance) ? VERDICT_IMPROVED : VERDICT_PASS;
}

static void note_left_out(const struct judge *judge, const json_t *point,
                          struct comparison *comparison) {
    struct buf absent = {0};
    const char *last_group = "";
    FOR_EACH_COLUMN (metric, IN_GATE) {
        enum choice choice = choose(judge, point, metric);
        bool lacks_group = !gates_some_of(judge, point, metric->spec->gate.group);
        if (choice == TOO_FEW_SAMPLES)
            comparison_add_note(comparison,
                                "Left out: p99, at points with fewer than %d requests a repeat.",
                                metric_fewest_samples(metric));
        if (choice != NOT_IN_BASELINE || !strcmp(metric->spec->gate.group, last_group) ||
            (!lacks_group && !strcmp(metric->spec->gate.group, "energy")))
            continue;
        buf_printf(&absent, "%s%s", absent.len ? ", " : "",
                   lacks_group ? metric->spec->gate.group : metric->name);
        last_group = lacks_group ? metric->spec->gate.group : "";
    }
    if (absent.len)
        comparison_add_note(comparison, "Left out, since the baseline has no such figures: %s.",
                            buf_text(&absent));
    buf_fini(&absent);
}

static bool judge_point(const struct judge *judge, const char *name, const char *label,
                        const json_t *before, const json_t *now, struct comparison *comparison,
                        struct error *err) {
    FOR_EACH_COLUMN (metric, IN_GATE) {
        const char *key = metric->name;
        if (choose(judge, before, metric) != GATED)
            continue;
        if (!json_object_get(now, key))
            return fail(err,
                        "not comparable: the gated metric %s is missing from the run at %.100s; "
                        "measure it, or name the others with --gate",
                        key, label);
        struct change change =
            change_of(json_object_get(before, key), json_object_get(now, key), judge->comparisons);
        enum verdict verdict = verdict_on(judge, metric, &change);
        comparison_add(
            comparison, ENTRY_ROW,
            (struct comparison_entry){.case_name = name,
                                      .point = label,
                                      .metric = key,
                                      .verdict = verdict,
                                      .change = change,
                                      .tolerance = judge->rules.tolerances[metric->index]});
        if (verdict == VERDICT_IMPROVED || verdict == VERDICT_TOO_FAST)
            comparison_add_note(
                comparison,
                "Some figures improved; record a new baseline, so that the gain is guarded.");
        if (isnan(change.low) && judge->definitions != BY_MEGATRON)
            comparison_add_note(
                comparison,
                "With one repeat a side the noise is unknown, so the tolerance alone decides.");
    }
    note_left_out(judge, before, comparison);
    return true;
}

bool judge_case(const struct judge *judge, const char *name, const json_t *baseline,
                const json_t *run, struct comparison *comparison, struct error *err) {
    const char *label;
    json_t *before;
    size_t shared = 0;
    json_object_foreach (json_object_get(baseline, "points"), label, before) {
        const json_t *now = json_object_get(json_at(run, "points"), label);
        shared += now != NULL;
        if (!now && rules_allow(judge->rules.allow_different, "points"))
            comparison_add_note(comparison, "Left out, since the run lacks it: %s.", label);
        else if (!now)
            comparison_add(comparison, ENTRY_ROW,
                           (struct comparison_entry){.case_name = name,
                                                     .point = label,
                                                     .verdict = VERDICT_MISSING,
                                                     .change = unknown_change,
                                                     .tolerance = NAN});
        else if (!comparable_lengths(label, before, now, json_at(baseline, "workload"),
                                     &judge->rules, err) ||
                 !judge_point(judge, name, label, before, now, comparison, err))
            return false;
    }
    json_object_foreach (json_object_get(run, "points"), label, before)
        if (!json_object_get(json_at(baseline, "points"), label))
            comparison_add_note(comparison, "Left out, since the baseline lacks it: %s.", label);
    return shared || fail(err, "not comparable: the run and the baseline have no point in common");
}
