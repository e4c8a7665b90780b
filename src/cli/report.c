#include "base/console.h"
#include "base/json.h"
#include "cli/command.h"
#include "compat/megatron_result.h"
#include "compat/vllm_export.h"
#include "report/csv_export.h"
#include "report/gate_text.h"
#include "report/overview.h"
#include "report/page.h"
#include "report/terminal.h"
#include "store/run_results.h"
#include "store/saved_run.h"

struct report {
    const struct plan *plan;
    const char *format;
    json_t *runs; /* as the page takes them */
    struct buf text;
    int status;
};

static bool is(const struct report *report, const char *format) {
    return !strcmp(report->format, format);
}

static void add_vllm_line(void *context, const struct result *result,
                          const struct point_recording *point) {
    static const double percentiles[] = {90, 95, 99, 99.9};
    struct report *report = context;
    json_add_text(&report->text,
                  vllm_export(result, point,
                              &(struct vllm_choices){"ttft,tpot,itl,e2el", percentiles,
                                                     COUNT_OF(percentiles), false}),
                  0);
    buf_add_text(&report->text, "\n");
}

static void add_prose(struct report *report, const struct result *result) {
    buf_add_text(&report->text, report->text.len ? "\n" : "");
    terminal_write_result(result, is(report, "table") ? STYLE_PLAIN : STYLE_MARKDOWN,
                          &report->text);
    if (result->gate && json_array_size(json_at(result->gate, "rows"))) {
        buf_add_text(&report->text, "\n");
        gate_text_write(result->gate, report->format, &report->text);
    }
}

static bool add_run(struct report *report, const char *folder, struct error *err) {
    const struct plan *plan = report->plan;
    struct saved_options options = {plan_has(plan, "slo") ? &plan->rules.slo : NULL,
                                    plan_has(plan, "attainment") ? plan->rules.attainment : NAN,
                                    is(report, "vllm") ? add_vllm_line : NULL, report,
                                    .stops_at_lost_server = false};
    struct saved_run run;
    const struct result *result = &run.result;
    bool ok = saved_run_read(&run, folder, &options, err);
    if (ok && slo_needs_streaming(&plan->rules.slo) &&
        json_is_false(json_at(result->about, "workload.stream")))
        ok = fail(err, "%s has whole replies, and so only an E2E; give --slo e2e=TIME", folder);
    if (ok) {
        if (result->status != RUN_COMPLETE)
            console_say("%s is incomplete: %s", folder,
                        result->error ? result->error : "it is still running, or was killed");
        if (run.lost_points)
            console_say(
                "%zu more of its points have no raw files; their figures are in its result.json",
                run.lost_points);
        const char *name = json_text_or(result->about, "case", folder);

        /* Two runs of one plan have the same cases. */
        json_array_append_new(report->runs,
                              page_run_to_json(result, plan->operands.count > 1 ? folder : name));
        if (is(report, "table") || is(report, "markdown"))
            add_prose(report, result);
        report->status = command_graver(report->status, result->status == RUN_COMPLETE
                                                            ? command_status_of(result)
                                                            : EXIT_NO_MEASUREMENT);
    }
    saved_run_fini(&run);
    return ok;
}

static bool add_runs(struct report *report, const char *path, struct error *err) {
    struct run_results runs;
    bool ok = run_results_read(&runs, path, err);
    for (size_t i = 0; ok && i < json_array_size(runs.folders); i++)
        ok = add_run(report, json_string_value(json_array_get(runs.folders, i)), err);
    for (size_t i = 0; ok && i < json_array_size(runs.missing_cases); i++) {
        console_say("%s is incomplete: %s has no result", path,
                    json_string_value(json_array_get(runs.missing_cases, i)));
        report->status = command_graver(report->status, EXIT_NO_MEASUREMENT);
    }
    run_results_fini(&runs);
    return ok;
}

static bool add_megatrons(struct report *report, struct error *err) {
    if (json_array_size(report->runs) > 1)
        return fail(err, "Megatron's results.json holds one run; name one folder");
    json_t *figures = figures_new(BY_LLMDYNO);
    figures_add_result(figures, json_at(json_array_get(report->runs, 0), "result"));
    const json_t *one_case = json_first(json_at(figures, "cases"));
    json_t *results = megatron_results_of(one_case, err);
    /* The format has no place for a warning. */
    if (results && json_at(one_case, "flattered")) {
        console_say("these figures must not be gated: %s", json_text_at(one_case, "flattered"));
        report->status = command_graver(report->status, EXIT_NO_MEASUREMENT);
    }
    json_decref(figures);
    if (!results)
        return false;
    json_add_document(&report->text, results);
    return true;
}

static bool finish(struct report *report, struct error *err) {
    size_t count = json_array_size(report->runs);
    if (is(report, "html"))
        page_write(report->runs, &report->text);
    else if (is(report, "csv"))
        csv_export_write(report->runs, &report->text);
    else if (is(report, "megatron"))
        return add_megatrons(report, err);
    else if (is(report, "json"))
        command_add_results(report->runs, count > 1, &report->text);
    else if (!is(report, "vllm"))
        overview_write(report->runs, is(report, "table") ? STYLE_PLAIN : STYLE_MARKDOWN,
                       &report->text);
    return true;
}

static int execute(struct plans *plans) {
    const struct plan *plan = plans->items;
    struct report report = {plan, plan_format(plan), .runs = json_array()};
    struct error err;
    bool ok = true;
    for (size_t i = 0; ok && i < plan->operands.count; i++)
        ok = add_runs(&report, plan->operands.items[i], &err);
    ok = ok && finish(&report, &err);
    json_decref(report.runs);
    if (ok)
        return command_print(&report.text, report.status);
    buf_fini(&report.text);
    return command_fail(&err, 0);
}

static int report_main(char *const *words) {
    return command_with_plans(&report_command, words, execute);
}

const struct command report_command = {
    &report_options,
    "RUN... [flags]",
    "Analyse saved runs again, overlay them, or export them.",
    "  llmdyno report runs/new --slo ttft=500ms,tpot=50ms\n"
    "  llmdyno report runs/old runs/new --format html >both.html\n",
    report_main,
};
