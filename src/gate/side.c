#include "gate/side.h"

#include <math.h>
#include <stdarg.h>

#include "analysis/finding.h"
#include "base/files.h"
#include "base/json.h"
#include "compat/megatron_result.h"
#include "compat/vllm_result.h"
#include "gate/baseline.h"
#include "store/run_results.h"

json_t *figures_new(enum definitions definitions) {
    return OBJECT_OF({"definitions", json_string(definitions_name(definitions))},
                     {"cases", json_object()});
}

enum definitions figures_definitions(const json_t *figures) {
    enum definitions definitions = BY_VLLM;
    while (definitions &&
           strcmp(json_text_at(figures, "definitions"), definitions_name(definitions)) != 0)
        definitions--;
    return definitions;
}

const char *figures_platform(const json_t *figures) {
    const char *name;
    json_t *one_case;
    json_object_foreach (json_object_get(figures, "cases"), name, one_case)
        if (json_text_at(one_case, "platform"))
            return json_text_at(one_case, "platform");
    return NULL;
}

json_t *figures_add_case(json_t *figures, const char *name, json_t *workload) {
    json_t *one_case = OBJECT_OF({"workload", workload}, {"points", json_object()});
    json_object_set_new(json_object_get(figures, "cases"), name, one_case);
    return one_case;
}

void case_add_value(json_t *one_case, const char *label, const char *figure, double value) {
    json_t *points = json_object_get(one_case, "points");
    if (!json_object_get(points, label))
        json_object_set_new(points, label, json_object());
    json_t *point = json_object_get(points, label);
    if (!isfinite(value))
        return;
    if (!json_object_get(point, figure))
        json_object_set_new(point, figure, json_array());
    json_array_append_new(json_object_get(point, figure), json_real(value));
}

void case_set_invalid(json_t *one_case, const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!json_object_get(one_case, "invalid"))
        json_object_set_new(one_case, "invalid", json_vsprintf(format, args));
    va_end(args);
}

size_t case_repeats(const json_t *one_case) {
    size_t fewest = SIZE_MAX;
    const char *label, *figure;
    json_t *point, *values;
    json_object_foreach (json_object_get(one_case, "points"), label, point) {
        size_t most = 0;
        json_object_foreach (point, figure, values)
            most = json_array_size(values) > most ? json_array_size(values) : most;
        fewest = most < fewest ? most : fewest;
    }
    return fewest == SIZE_MAX ? 0 : fewest;
}

static void add_warning(json_t *one_case, const char *label, const struct finding *finding) {
    if (!json_object_get(one_case, "warnings"))
        json_object_set_new(one_case, "warnings", json_array());
    json_t *warnings = json_object_get(one_case, "warnings"), *other;
    size_t index;
    json_array_foreach (warnings, index, other)
        if (json_is_text(json_at(other, "point"), label) &&
            json_is_text(json_at(other, "check"), finding->check))
            return; /* of an earlier repeat */
    json_array_append_new(warnings, OBJECT_OF({"point", text_to_json(label)},
                                              {"check", text_to_json(finding->check)},
                                              {"message", text_to_json(finding->message)}));
}

void case_add_findings(json_t *one_case, const char *label, const json_t *point) {
    struct findings findings = {0};
    findings_add_saved(&findings, point);
    for (size_t i = 0; i < findings.count; i++)
        add_warning(one_case, label, &findings.items[i]);
    const char *ending = json_text_or(point, "ending", "complete");
    if (findings_has(&findings, "cache-hits"))
        json_object_set_new(
            one_case, "flattered",
            json_sprintf("%s was served from the prefix cache (cache-hits)", label));
    else if (strcmp(ending, "complete") != 0)
        json_object_set_new(one_case, "flattered",
                            json_sprintf("%s was cut short (%s), so its latencies are lower bounds",
                                         label, ending));
    findings_fini(&findings);
}

static void add_point(json_t *one_case, const json_t *point) {
    const char *label = json_text_at(point, "label");
    struct findings findings = {0};
    findings_add_saved(&findings, point);
    const char *invalid = findings_first_invalid(&findings, NULL);
    if (invalid)
        case_set_invalid(one_case, "%s is invalid (%s)", label, invalid);
    if (findings_has(&findings, "short-outputs"))
        json_object_set(json_object_get(one_case, "workload"), "short_outputs", json_true());
    findings_fini(&findings);
    case_add_findings(one_case, label, point);
    if (json_number_at(point, "requests.failed") > 0)
        json_object_set(one_case, "has_failures", json_true());
    case_add_value(one_case, label, POINT_REQUESTS, json_number_at(point, "requests.ok"));
    case_add_value(one_case, label, POINT_INPUT, json_number_at(point, "input_tokens.mean"));
    case_add_value(one_case, label, POINT_OUTPUT, json_number_at(point, "output_tokens.mean"));
    for (const struct gate_metric *metric = gate_metrics; metric < gate_metrics + GATE_METRIC_COUNT;
         metric++)
        case_add_value(
            one_case, label, metric->name,
            json_number_at(point, metric->result_path ? metric->result_path : metric->name));
    if (json_number_at(point, "requests.estimated") > 0)
        json_object_set_new(json_object_get(one_case, "workload"), "token_counts",
                            json_string("estimated"));
}

static bool is_only_stalled(const json_t *point) {
    struct findings findings = {0};
    findings_add_saved(&findings, point);
    bool is = findings_first_invalid(&findings, NULL) &&
              !findings_first_invalid(&findings, "client-overloaded");
    findings_fini(&findings);
    return is;
}

/* One stall of this machine says nothing about the server, if most repeats were free of it. */
static bool is_stray_stall(const json_t *points, const json_t *point) {
    enum { FEWEST_SOUND = 3 };
    if (!is_only_stalled(point))
        return false;
    size_t index, counts[2] = {0};
    json_t *other;
    json_array_foreach (points, index, other)
        counts[is_only_stalled(other)] +=
            json_equal(json_at(other, "label"), json_at(point, "label")) != 0;
    return counts[0] >= FEWEST_SOUND * counts[1];
}

json_t *side_server_name(const json_t *result) {
    const char *version = json_text_at(result, "server.version");
    return json_sprintf("%s%s%s", json_text_or(result, "server.engine", "unknown"),
                        version ? " " : "", version ? version : "");
}

void figures_add_result(json_t *figures, const json_t *result) {
    json_t *workload = json_deep_copy(json_at(result, "workload"));
    json_t *one_case = figures_add_case(figures, json_text_or(result, "case", UNNAMED_CASE),
                                        workload ? workload : json_object());
    json_object_update_new(
        one_case, OBJECT_OF({"server", side_server_name(result)},
                            {"plan", json_incref(json_object_get(result, "plan"))},
                            {"platform", json_incref(json_object_get(result, "platform"))}));
    size_t index;
    json_t *point;
    json_array_foreach (json_object_get(result, "points"), index, point) {
        if (is_stray_stall(json_at(result, "points"), point))
            json_object_set(one_case, "has_stalls", json_true());
        else
            add_point(one_case, point);
    }
    if (!json_is_text(json_at(result, "status"), "complete"))
        case_set_invalid(one_case, "it did not finish (%s)",
                         json_text_or(result, "error", json_text_or(result, "status", "?")));
}

static bool take_results(struct side *side, const struct run_results *runs, struct error *err) {
    side->figures = figures_new(BY_LLMDYNO);
    size_t index;
    json_t *result, *name;
    json_array_foreach (runs->results, index, result) {
        if (json_at(result, "phases") || json_at(result, "max_load") ||
            !json_at(result, "workload"))
            return fail(err,
                        "%s chose its own points, as phases, monitor and --find-max do, so it "
                        "cannot be gated; use llmdyno run with a fixed load",
                        side->path);
        figures_add_result(side->figures, result);
    }
    if (!runs->is_set && json_array_size(json_at(json_array_get(runs->results, 0), "cases")) > 1)
        json_object_set(json_first(json_object_get(side->figures, "cases")), "is_a_part",
                        json_true());
    json_array_foreach (runs->missing_cases, index, name)
        case_set_invalid(figures_add_case(side->figures, json_string_value(name), json_object()),
                         "it has no result");
    return true;
}

static bool take_file(struct side *side, const struct json_file *file, struct error *err) {
    const json_t *root = json_array_get(file->documents, 0);
    if (vllm_result_is(root))
        return vllm_results_take(side, file, err);
    if (json_array_size(file->documents) > 1)
        return fail_in(file, json_array_get(file->documents, 1), err,
                       "a second JSON value begins; remove it, or restore the file");
    if (json_at(root, "points"))
        return run_result_check(file, err) &&
               take_results(side, &(struct run_results){.results = file->documents}, err);
    if (json_at(root, "platforms") || json_at(root, "format"))
        return baseline_take(side, file, err);
    if (megatron_file_is(root))
        return megatron_file_take(side, file, err);
    return fail_in(file, root, err,
                   "this is no baseline or result of llmdyno, Megatron, vLLM or InferenceX");
}

bool side_read(struct side *side, const char *path, struct error *err) {
    *side = (struct side){.path = path};
    if (files_is_folder(path)) {
        struct run_results runs;
        bool ok = run_results_read(&runs, path, err) && take_results(side, &runs, err);
        run_results_fini(&runs);
        return ok;
    }
    struct json_file file;
    bool ok = json_file_read(&file, path, err) && take_file(side, &file, err);
    json_file_fini(&file);
    return ok;
}

const json_t *side_pick(const struct side *side, const char *platform, struct error *err) {
    if (!side->platforms)
        return side->figures;
    struct buf names = {0};
    const char *name;
    json_t *figures, *found = NULL;
    json_object_foreach (side->platforms, name, figures) {
        buf_printf(&names, "%s%.100s", names.len ? ", " : "", name);
        if (platform ? !strcmp(name, platform) : json_object_size(side->platforms) == 1)
            found = figures;
    }
    if (!found && platform)
        error_set(err, ERROR_INPUT,
                  "%s has no platform %s, only %s; record one with llmdyno baseline, or pick with "
                  "--platform",
                  side->path, platform, names.len ? buf_text(&names) : "none");
    else if (!found)
        error_set(err, ERROR_INPUT, "%s has the platforms %s; pick one with --platform", side->path,
                  buf_text(&names));
    buf_fini(&names);
    return found;
}

void side_fini(struct side *side) {
    json_decref(side->platforms);
    json_decref(side->figures);
}
