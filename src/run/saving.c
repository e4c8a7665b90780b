#include "run/saving.h"

#include "base/console.h"
#include "base/json.h"
#include "plan/saved_command.h"
#include "report/page.h"
#include "report/result_json.h"
#include "run/resume.h"
#include "store/telemetry_file.h"

bool run_save_telemetry(struct run *run, struct error *err) {
    return telemetry_file_append(&run->folder, power_take_unsaved(&run->power, clock_now_ns()),
                                 &run->marks, err);
}

bool run_save_result(struct run *run, struct error *err) {
    struct buf words = {0};
    run_describe(run);
    if (run->plan->arguments && !run->saved)
        saved_command_write(run->plan->arguments, &words);
    bool ok = (!words.len || folder_replace(&run->folder, COMMAND_FILE, &words, err)) &&
              folder_save_result(&run->folder, result_to_json(&run->report), err);
    run->saved |= ok;
    return ok;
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
