#include "run/saving.h"

#include "base/console.h"
#include "base/json.h"
#include "plan/saved_command.h"
#include "report/page.h"
#include "report/result_json.h"
#include "run/resume.h"
#include "store/answers_json.h"
#include "store/telemetry_file.h"

bool run_save_telemetry(struct run *run, struct error *err) {
    return telemetry_file_append(&run->folder, power_take_unsaved(&run->power, clock_now_ns()),
                                 &run->marks, err);
}

static json_t *facts_beyond_points(struct run *run) {
    const struct result *result = &run->report.result;
    run_describe(run);
    return OBJECT_OF({"description", json_incref(run->report.description)},
                     {"answers", answers_to_json(&result->answers)},
                     {"stops", texts_to_json(result->stops)});
}

bool run_save_result(struct run *run, struct error *err) {
    struct buf words = {0};
    int64_t cpu_ns = clock_thread_cpu_ns();
    json_decref(run->last_result.facts);
    run->last_result.facts = facts_beyond_points(run);
    if (run->plan->arguments && !run->saved)
        saved_command_write(run->plan->arguments, &words);
    bool ok = (!words.len || folder_replace(&run->folder, COMMAND_FILE, &words, err)) &&
              folder_save_result(&run->folder, result_to_json(&run->report), err);
    run->saved |= ok;
    run->last_result.at_ns = clock_now_ns();
    run->last_result.cpu_ns = clock_thread_cpu_ns() - cpu_ns;
    return ok;
}

/* Each writing costs as much as there are points, so it gets a fixed share of the run's time. */
static bool is_result_due(struct run *run) {
    enum { POINTS_ALWAYS_SAVED = 32, TIME_PER_WRITING = 100 };
    if (run->report.result.point_count <= POINTS_ALWAYS_SAVED ||
        clock_now_ns() - run->last_result.at_ns >= TIME_PER_WRITING * run->last_result.cpu_ns)
        return true;
    json_t *facts = facts_beyond_points(run);
    bool has_news = !json_equal(facts, run->last_result.facts);
    json_decref(facts);
    return has_news;
}

bool run_save_when_due(struct run *run, struct error *err) {
    return (!is_result_due(run) || run_save_result(run, err)) && run_save_telemetry(run, err);
}

bool run_save(struct run *run, struct error *err) {
    return run_save_result(run, err) && run_save_telemetry(run, err);
}

bool run_begin_saving(struct run *run, struct error *err) {
    return run->saved || ((run->may_write || resume_commit(run, err)) && run_save(run, err));
}

bool run_save_page(const struct folder *folder, const struct report *report, const char *name,
                   struct error *err) {
    struct report named = *report;
    named.name = name ? name : basename(folder->path);
    struct buf page = {0};
    page_write((struct reports){.items = &named, .count = 1}, &page);
    return folder_replace(folder, PAGE_FILE, &page, err);
}

void run_say_where(const struct run *run) {
    if (!run->saved)
        return;
    console_progress(folder_has(&run->folder, PAGE_FILE) ? "the run and its " PAGE_FILE " are in %s"
                                                         : "the run is in %s",
                     run->folder.path);
    const struct plan *plan = run->plan;
    if (run_signal(run) && plan->arguments && plan_is(plan, COMMAND_RUN) &&
        run->cluster->size == 1 && !plan->name)
        console_say("to go on: llmdyno run --resume %s", run->folder.path);
}
