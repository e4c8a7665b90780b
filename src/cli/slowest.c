#include "cli/slowest.h"

#include "base/console.h"
#include "base/json.h"
#include "cli/command.h"
#include "report/explanation.h"
#include "store/run_results.h"

struct output {
    struct buf text;
    json_t *runs; /* NULL unless it is JSON */
};

static bool add_run(const char *folder, size_t most, struct output *output, struct error *err) {
    struct explanation explanation;
    bool ok = explanation_read(&explanation, folder, most, err);
    if (ok && explanation.result.status != RUN_COMPLETE)
        console_say("%s is incomplete, so only its saved points are searched", folder);
    if (ok && output->runs) {
        json_array_append_new(output->runs, explanation_to_json(&explanation));
    } else if (ok) {
        buf_add_text(&output->text, output->text.len ? "\n" : "");
        explanation_write(&explanation, &output->text);
    }
    explanation_fini(&explanation);
    return ok;
}

static bool add_runs(const char *path, size_t most, struct output *output, struct error *err) {
    struct run_results runs;
    bool ok = run_results_read(&runs, path, err);
    for (size_t i = 0; ok && i < json_array_size(runs.folders); i++)
        ok = add_run(json_string_value(json_array_get(runs.folders, i)), most, output, err);
    for (size_t i = 0; ok && i < json_array_size(runs.missing_cases); i++)
        console_say("%s is incomplete: %s has no result", path,
                    json_string_value(json_array_get(runs.missing_cases, i)));
    run_results_fini(&runs);
    return ok;
}

int slowest_execute(const struct plan *plan) {
    const char *format = plan_format(plan);
    struct output output = {.runs = strcmp(format, "json") ? NULL : json_array()};
    struct error err;
    bool ok = output.runs || !strcmp(format, "table") ||
              fail(&err, "--slowest has no %s format; leave --format out, or give --json", format);
    if (plan_has_any(plan, "slo attainment target-rate gpu-hour-price gpu-count allow-different"))
        ok = fail(&err, "--slowest computes no figures, so give it no flag but --json");
    for (size_t i = 0; ok && i < plan->operands.count; i++)
        ok = add_runs(plan->operands.items[i], (size_t)plan->slowest, &output, &err);
    if (output.runs)
        json_add_document(&output.text, OBJECT_OF({"runs", output.runs}));
    if (ok)
        return command_print(&output.text, EXIT_GOOD);
    buf_fini(&output.text);
    return command_fail(&err, 0);
}
