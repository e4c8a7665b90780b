#include "run/run.h"

#include <inttypes.h>

#include "base/files.h"
#include "base/json.h"
#include "run/host.h"
#include "run/metrics.h"
#include "run/run_energy.h"
#include "server/probe.h"
#include "workload/calibrate.h"

enum { OWN_FILES = 48 };

static bool save_telemetry(struct run *run, struct error *err) {
    return power_save(&run->power, &run->folder, &run->marks, clock_now_ns(), err);
}

static bool save_result(struct run *run, struct error *err) {
    struct result *result = &run->result;
    const struct calibration *calibration = &run->prompts.calibration;
    json_decref(result->server);
    result->server = target_to_json(&run->target);
    json_object_set_new(result->server, "template_tokens",
                        calibration->counted ? json_real(calibration->overhead_tokens)
                                             : json_null());
    json_object_set_new(result->server, "metrics_urls", scraper_addresses(&run->scraper));
    result->simulated = run->target.server.simulated;
    json_decref(result->power);
    result->power = power_to_json(&run->power);
    bool ok = folder_save_result(&run->folder, result_to_json(result), err);
    run->saved |= ok;
    return ok;
}

bool run_save(struct run *run, struct error *err) {
    return save_result(run, err) && save_telemetry(run, err);
}

bool run_check_context(const struct run *run, int32_t tokens, struct error *err) {
    const struct server *server = &run->target.server;
    const char *setting = server->engine->context_remedy;
    return !server->context_tokens || tokens <= server->context_tokens ||
           fail(err,
                "a prompt and its reply come to %d tokens, over the server's context limit of %d; "
                "lower --input-tokens or --output-tokens, or raise the server's %s",
                tokens, server->context_tokens, setting ? setting : "limit");
}

static struct token_counter counter_of(struct run *run) {
    return (struct token_counter){probe_count_prompt, probe_count_text, &run->target.server};
}

bool run_prepare(struct run *run, struct range input, struct error *err) {
    struct server *server = &run->target.server;
    struct token_counter counter = counter_of(run);
    if (!run_energy_prepare(run, err))
        return false;
    stage_marks_add(&run->marks, clock_now_ns(), 0, stage_name(STAGE_WARMUP));
    progress_activity(&run->target.progress, "learning how the server counts tokens");
    if (!prompts_calibrate(&run->prompts, &counter, input, err))
        return false;
    server_disconnect(server);
    metrics_find(&run->scraper, run->plan, server);
    return run_save(run, err);
}

bool run_prompt_fits(struct run *run, int32_t tokens) {
    struct token_counter counter = counter_of(run);
    bool fits = prompts_try_length(&run->prompts, &counter, tokens, &(struct error){0});
    server_disconnect(&run->target.server);
    return fits;
}

static bool measure(struct run *run, const struct run_program *program, struct error *err) {
    char *log_path = folder_file(&run->folder, "server.log");
    bool launched = target_launch(&run->target, log_path, err);
    free(log_path);
    if (!launched || !target_wait(&run->target, err))
        return false;
    stage_marks_add(&run->marks, run->target.server.ready_ns, NO_POINT, stage_name(STAGE_IDLE));
    return program->measure(run, err);
}

static bool check_file_limit(int64_t streams, struct error *err) {
    int64_t limit = files_raise_limit();
    return streams + OWN_FILES <= limit ||
           fail(err,
                "%" PRId64 " streams need %" PRId64 " open files, but the limit is %" PRId64
                "; raise the hard limit (ulimit -Hn), or ask for fewer streams",
                streams, streams + OWN_FILES, limit);
}

static bool begin(struct run *run, const struct plan *plan, const struct run_program *program,
                  struct error *err) {
    *run = (struct run){.plan = plan};
    if (!check_file_limit(program->most_streams(plan), err) ||
        !target_init(&run->target, plan, err) ||
        !metrics_open(&run->scraper, plan, &run->target.server, err) ||
        !folder_open(&run->folder, plan->out, err))
        return false;
    stage_marks_add(&run->marks, run->folder.origin_ns, NO_POINT, stage_name(STAGE_STARTUP));
    if (!power_start(&run->power, plan, plan->command ? &run->target.server.endpoint.url : NULL,
                     err))
        return false;
    prompts_init(&run->prompts, plan->salt);
    run->result = (struct result){.plan = plan_to_json(plan),
                                  .host = host_to_json(),
                                  .profiles_phases = plan->table == &phases_options,
                                  .origin_ns = run->folder.origin_ns,
                                  .origin_unix_s = ns_to_s(run->folder.origin_unix_ns)};
    char *url = url_without_credentials(plan->url);
    json_object_set_new(run->result.plan, "url", text_to_json(url));
    free(url);
    return true;
}

bool run_execute(struct run *run, const struct plan *plan, const struct run_program *program,
                 struct error *err) {
    if (!begin(run, plan, program, err))
        return false;
    struct result *result = &run->result;
    bool ok = measure(run, program, err);
    if (!ok) {
        target_explain(&run->target, err);
        result->error = copy_text(err->message);
    }
    result->status = ok ? RUN_COMPLETE : run->target.waiter.signal ? RUN_INTERRUPTED : RUN_FAILED;
    /* Bad input measured nothing, and leaves the folder free for the corrected command. */
    if (ok)
        ok = save_result(run, err);
    else if (err->kind == ERROR_RUN)
        save_result(run, &(struct error){0});
    stage_marks_add(&run->marks, clock_now_ns(), NO_POINT, stage_name(STAGE_SHUTDOWN));
    target_release(&run->target);
    sampler_stop(&run->power.sampler);
    return (!run->saved || save_telemetry(run, ok ? err : &(struct error){0})) && ok;
}

void run_fini(struct run *run) {
    power_fini(&run->power);
    scraper_drop_pages(&run->scraper);
    free(run->marks.items);
    target_fini(&run->target);
    folder_close(&run->folder);
    result_fini(&run->result);
}
