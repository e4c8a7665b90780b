#include "run/run.h"

#include <inttypes.h>

#include "base/json.h"
#include "experiment/gated_run.h"
#include "run/preflight.h"
#include "run/ranks.h"
#include "run/resume.h"
#include "run/run_energy.h"
#include "run/run_workload.h"
#include "run/saving.h"
#include "server/metrics_page.h"
#include "server/probe.h"
#include "workload/calibrate.h"

bool run_check_context(const struct run *run, int64_t tokens, struct error *err) {
    const struct server *server = &run->target.server;
    const char *setting = server->engine->context_remedy;
    return !server->context_tokens || tokens <= server->context_tokens ||
           fail(err,
                "a prompt and its reply come to %" PRId64
                " tokens, over the server's context limit of %d; lower --input-tokens or "
                "--output-tokens, or raise the server's %s",
                tokens, server->context_tokens, setting ? setting : "limit");
}

struct token_counter run_token_counter(struct run *run) {
    return (struct token_counter){probe_count_prompt, probe_count_text, &run->target.server};
}

bool run_prepare(struct run *run, struct range input, struct error *err) {
    struct server *server = &run->target.server;
    struct token_counter counter = run_token_counter(run);
    if (!run_energy_prepare(run, err))
        return false;
    stage_marks_add(&run->marks, clock_now_ns(), 0, stage_name(STAGE_WARMUP));
    progress_activity(&run->target.progress, "learning how the server counts tokens");
    if (!prompts_calibrate(&run->workload.prompts, &counter, input, err))
        return false;
    server_disconnect(server);
    if (!run->cluster->rank)
        metrics_find(&run->scraper, &run->target);
    return true;
}

bool run_prompt_fits(struct run *run, int32_t tokens) {
    struct token_counter counter = run_token_counter(run);
    bool fits = prompts_try_length(&run->workload.prompts, &counter, tokens, &(struct error){0});
    server_disconnect(&run->target.server);
    return fits;
}

static bool bring_up(struct run *run, struct error *err) {
    char *log_path = folder_file(&run->folder, SERVER_LOG_FILE);
    bool launched = target_launch(&run->target, log_path, err);
    free(log_path);
    bool ready = launched && target_wait(&run->target, err);
    struct run_setup *setup = &run->report.result.setup;
    int64_t origin_ns = run->folder.origin_ns;
    if (launched && run->plan->launch.command)
        APPEND(setup->launches, setup->launch_count) =
            (struct launch_record){run->target.launch.started_ns - origin_ns,
                                   ready ? run->target.server.ready_ns - origin_ns : 0};
    if (!ready)
        return false;
    stage_marks_add(&run->marks, run->target.server.ready_ns, NO_POINT, stage_name(STAGE_IDLE));
    return true;
}

bool run_relaunch(struct run *run, struct error *err) {
    stage_marks_add(&run->marks, clock_now_ns(), NO_POINT, stage_name(STAGE_SHUTDOWN));
    if (!target_stop_for_relaunch(&run->target, err))
        return false;
    stage_marks_add(&run->marks, clock_now_ns(), NO_POINT, stage_name(STAGE_STARTUP));
    bool ok = bring_up(run, err);
    run->scraper.model = metrics_model_of(&run->target.server);
    server_disconnect(&run->target.server);
    if (!ok)
        err->kind = ERROR_RUN; /* the same input has worked once */
    return ok;
}

bool run_rehearse(struct run *run, const struct plan *plan, const struct run_program *program,
                  struct error *err) {
    *run = (struct run){.plan = plan, .program = program};
    if (!preflight_check(plan, program->most_streams(plan) / ranks_launched(plan), err) ||
        !run_gate_open(run, err) || !run_workload_open(run, err))
        return false;
    run_begin_result(run);
    return (!plan->resume || resume_rehearse(run, err)) &&
           (!program->check || program->check(run, err));
}

static bool begin(struct run *run, const struct plan *plan, const struct run_program *program,
                  const struct cluster *cluster, struct error *err) {
    bool ok = run_rehearse(run, plan, program, err);
    run->cluster = cluster;
    if (!ok || !target_init(&run->target, &plan->server, &plan->launch,
                            &(struct target_needs){&run->workload.dataset, plan->workload.turns > 1,
                                                   plan->table == &phases_options},
                            err))
        return false;
    run->workload.prompts.next_number = (uint64_t)cluster->rank << 40;
    if (cluster->rank)
        return power_start_on_node(&run->power, &plan->power, cluster->meters_its_node, err);
    run->scraper.only_when_idle = program->scrapes_only_when_idle;
    if (!metrics_open(&run->scraper, &plan->server, &run->target.server, err) ||
        !folder_open(&run->folder, plan->out, plan->resume, err))
        return false;
    run->may_write = !plan->resume || !folder_has(&run->folder, RESULT_FILE);
    if (!run->may_write && !resume_read(run, err))
        return false;
    stage_marks_add(&run->marks, run->folder.origin_ns, NO_POINT, stage_name(STAGE_STARTUP));
    run->report.result.origin_ns = run->folder.origin_ns;
    run->report.result.origin_unix_s = ns_to_s(run->folder.origin_unix_ns);
    /* With the meters open, the platform is known too. */
    return power_start(&run->power, &plan->power,
                       plan->launch.command ? &run->target.server.endpoint.url : NULL,
                       cluster->size > 1, err) &&
           (!program->check || program->check(run, err));
}

/* The part of a rank other than 0. */
static bool follow(struct run *run, bool has_begun, struct error *err) {
    if (has_begun && target_wait(&run->target, err) && run->program->measure(run, err))
        return true;
    ranks_report_failure(run, err);
    return false;
}

bool run_execute(struct run *run, const struct plan *plan, const struct run_program *program,
                 const struct cluster *cluster, struct error *err) {
    bool has_begun = begin(run, plan, program, cluster, err);
    if (cluster->rank)
        return follow(run, has_begun, err);
    if (!has_begun)
        return false;
    struct result *result = &run->report.result;
    bool ok = bring_up(run, err) && program->measure(run, err);
    if (!ok) {
        target_explain(&run->target, err);
        if (run->target.waiter.signal == SIGTERM && cluster->size > 1)
            error_set(err, ERROR_RUN,
                      "interrupted by signal %d, as the launcher does when a rank is lost; its own "
                      "message names the rank",
                      SIGTERM);
        result->error = setup_keep(&result->setup, err->message);
    }
    result->status = ok ? RUN_COMPLETE : run->target.waiter.signal ? RUN_INTERRUPTED : RUN_FAILED;
    /* Bad input measured nothing, and leaves the folder free for the corrected command. */
    if (ok)
        ok = run_begin_saving(run, err) && run_save_result(run, err);
    else if (run->saved || (err->kind == ERROR_RUN && run->may_write))
        run_save_result(run, &(struct error){0});
    stage_marks_add(&run->marks, clock_now_ns(), NO_POINT, stage_name(STAGE_SHUTDOWN));
    target_release(&run->target);
    sampler_stop(&run->power.sampler);
    struct error *first_error = ok ? err : &(struct error){0};
    return (!run->saved || (run_save_telemetry(run, first_error) &&
                            run_save_page(&run->folder, &run->report, plan->name, first_error))) &&
           ok;
}

void run_fini(struct run *run) {
    power_fini(&run->power);
    scraper_drop_pages(&run->scraper);
    free(run->marks.items);
    target_fini(&run->target);
    folder_close(&run->folder);
    report_fini(&run->report);
    workload_fini(&run->workload);
    json_decref(run->earlier);
    side_fini(&run->baseline);
    free(run->clock_offsets_ns);
    buf_fini(&run->message);
    text_store_fini(&run->texts);
}
