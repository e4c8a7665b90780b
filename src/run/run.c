#include "run/run.h"

#include <inttypes.h>

#include "base/files.h"
#include "base/json.h"
#include "base/text.h"
#include "recording/point_files.h"
#include "report/console.h"
#include "run/host.h"
#include "server/probe.h"
#include "workload/calibrate.h"

#define IDLE_NS (2 * NS_PER_S)
/* Enough to date the counter of the slowest exporter. */
#define KEPT_SAMPLES_NS (120 * NS_PER_S)

static bool save_result(struct run *run, struct error *err) {
    struct result *result = &run->result;
    const struct calibration *calibration = &run->prompts.calibration;
    json_decref(result->server);
    result->server = target_to_json(&run->target);
    json_object_set_new(result->server, "template_tokens",
                        calibration->counted ? json_real(calibration->overhead_tokens)
                                             : json_null());
    result->simulated = run->target.server.simulated;
    json_decref(result->power);
    result->power = power_to_json(&run->power);
    bool ok = folder_save_result(&run->folder, result_to_json(result), err);
    run->saved |= ok;
    return ok;
}

static bool save_telemetry(struct run *run, struct error *err) {
    return power_save(&run->power, &run->folder, &run->marks, clock_now_ns(), err);
}

static void choose_gpus_by_processes(struct run *run) {
    if (!power_wants_processes(&run->power))
        return;
    size_t count;
    pid_t *pids = target_processes(&run->target, &count);
    power_choose_by_processes(&run->power, pids, count);
    free(pids);
}

/* Start-up is charged to the same GPUs as the load, which may be known only after a point. */
static void measure_startup(struct run *run) {
    const struct target *target = &run->target;
    struct period startup = {target->launch.started_ns, target->server.ready_ns};
    for (enum device_kind kind = 0; run->plan->command && kind < DEVICE_KINDS; kind++) {
        energy_fini(&run->result.startup[kind]);
        power_measure(&run->power, kind, startup, &run->result.startup[kind]);
    }
}

static bool prepare_meters(struct run *run, struct error *err) {
    struct target *target = &run->target;
    struct power *power = &run->power;
    if (target->server.simulated) {
        char *url = format_text("http://%s%s/dcgm/metrics", target->server.endpoint.url.authority,
                                target->server.paths.root);
        power_add_simulated(power, url);
        free(url);
    }
    if (!power_check(power, &target->waiter, err))
        return false;
    choose_gpus_by_processes(run);
    if (!power_has_meters(power))
        return true;
    int64_t from_ns = clock_now_ns();
    progress_activity(&target->progress, "measuring idle power");
    if (!waiter_sleep_until(&target->waiter, from_ns + IDLE_NS))
        return fail_run(err, "stopped while idle");
    power_note_idle(power, (struct period){from_ns, clock_now_ns() - power->sampler.interval_ns});
    measure_startup(run);
    return true;
}

static void add_energy(struct run *run, const struct point_recording *point,
                       struct summary *summary) {
    struct power *power = &run->power;
    struct period window = {point->window_start_ns, point->window_end_ns};
    size_t gpus_before = power->announced_gpus;
    sampler_catch_up(&power->sampler, &run->target.waiter, window.to_ns);
    choose_gpus_by_processes(run);
    power_choose_by_load(power, window);
    if (power->announced_gpus != gpus_before && !gpus_before)
        measure_startup(run);
    struct energy energies[DEVICE_KINDS];
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++)
        power_measure(power, kind, window, &energies[kind]);
    summary_add_energy(summary, energies, run->plan->gpu_count, run->plan->gpu_hour_price);
}

static bool check_context(const struct server *server, struct lengths lengths, struct error *err) {
    const char *setting = server->engine->context_remedy;
    if (!server->context_tokens || lengths.input.max + lengths.output.max <= server->context_tokens)
        return true;
    return fail(err,
                "%d input and %d output tokens are over the server's context limit of %d; lower "
                "--input-tokens or --output-tokens, or raise the server's %s",
                lengths.input.max, lengths.output.max, server->context_tokens,
                setting ? setting : "limit");
}

static bool check_lengths(const struct run *run, struct error *err) {
    for (size_t i = 0; i < run->plan->lengths.count; i++)
        if (!check_context(&run->target.server, run->plan->lengths.items[i], err))
            return false;
    return true;
}

static bool prepare_prompts(struct run *run, struct error *err) {
    struct server *server = &run->target.server;
    const struct lengths_list *lengths = &run->plan->lengths;
    struct range input = lengths->items[0].input;
    for (size_t i = 0; i < lengths->count; i++) {
        input.min = (int32_t)min_i64(input.min, lengths->items[i].input.min);
        input.max = (int32_t)max_i64(input.max, lengths->items[i].input.max);
    }
    stage_marks_add(&run->marks, clock_now_ns(), 0, stage_name(STAGE_WARMUP));
    progress_activity(&run->target.progress, "learning how the server counts tokens");
    struct token_counter counter = {probe_count_prompt, probe_count_text, server};
    bool ok = prompts_calibrate(&run->prompts, &counter, input, err);
    server_disconnect(server);
    return ok;
}

static void announce_point(const struct run *run, const char *name, const struct summary *point) {
    const struct stats *ttft = &point->figures[FIGURE_TTFT], *e2e = &point->figures[FIGURE_E2E];
    console_say("%s: %s tok/s, %s p50 %s ms, %" PRId64 " ok, %" PRId64 " failed%s%s", name,
                text_figure(summary_output_tokens_per_s(point)).text, ttft->count ? "TTFT" : "E2E",
                text_figure(ttft->count ? ttft->p50 : e2e->p50).text, point->measured.ok,
                point->measured.failed, summary_is_invalid(point) ? ", invalid" : "",
                run->result.simulated ? " (simulated)" : "");
}

static bool keep_point(struct run *run, const struct point_recording *point, struct error *err) {
    struct result *result = &run->result;
    size_t index = result->point_count;
    struct summary *summary = &APPEND(result->points, result->point_count);
    summary_init(summary, point, &(struct audit_limits){run->plan->max_error_rate});
    add_energy(run, point, summary);
    announce_point(run, run->target.progress.point, summary);
    progress_activity(&run->target.progress, NULL);
    /* The summary is the smaller, so it is saved even if the disk has no room for the rest. */
    bool kept = point_files_append(&run->folder, index, point, err) && save_telemetry(run, err);
    if (run->power.announced_gpus)
        power_forget(&run->power, point->end_ns - KEPT_SAMPLES_NS);
    return save_result(run, err) && kept;
}

static bool lost_contact(const struct point_recording *point) {
    const struct request_record *last = &point->requests[point->request_count - 1];
    return last->outcome == OUTCOME_CONNECT || last->outcome == OUTCOME_RESET ||
           last->outcome == OUTCOME_TRUNCATED;
}

static bool run_point(struct run *run, const struct point_spec *spec, struct error *err) {
    const struct plan *plan = run->plan;
    struct target *target = &run->target;
    struct load_job job = {&target->server.endpoint, &target->server.template, &run->prompts,
                           (uint64_t)plan->seed,     plan->connect_timeout_ns, plan->timeout_ns,
                           plan->idle_timeout_ns};
    struct point_recording *point = point_recording_new(spec);
    progress_point(&target->progress, spec, run->result.point_count + 1,
                   sweep_point_count(&run->sweep));
    bool ok = load_run(&job, &target->waiter, &target->progress.load, point, err);
    if (ok)
        stage_marks_add_point(&run->marks, (int)run->result.point_count, point);
    if (ok && point->ending != ENDING_SERVER_LOST && lost_contact(point) &&
        !server_answers(&target->server) && !target->waiter.signal)
        point->ending = ENDING_SERVER_LOST;
    bool lost = point->ending == ENDING_SERVER_LOST;
    if (ok && !(lost && target->waiter.signal))
        ok = keep_point(run, point, err);
    point_recording_free(point);
    if (ok && lost)
        return fail_run(err, "the server at %s stopped answering during the run; see its log",
                        target->server.endpoint.url.authority);
    return ok;
}

static bool left_work_behind(const struct summary *point) {
    return point->ending == ENDING_OVERLOADED || point->failures[OUTCOME_TIMEOUT].count ||
           point->failures[OUTCOME_STALLED].count;
}

static bool run_points(struct run *run, struct error *err) {
    const struct summary *previous = NULL;
    for (struct point_spec spec; sweep_next(&run->sweep, previous, &spec);) {
        if (previous && left_work_behind(previous)) {
            progress_activity(&run->target.progress,
                              "waiting for the server to work off its backlog");
            probe_until_drained(&run->target.server);
        }
        if (run->target.waiter.halted)
            return fail_run(err, "stopped between points");
        if (!run_point(run, &spec, err))
            return false;
        previous = &run->result.points[run->result.point_count - 1];
    }
    return true;
}

static bool measure(struct run *run, struct error *err) {
    char *log_path = folder_file(&run->folder, "server.log");
    bool launched = target_launch(&run->target, log_path, err);
    free(log_path);
    if (!launched || !target_wait(&run->target, err))
        return false;
    stage_marks_add(&run->marks, run->target.server.ready_ns, NO_POINT, stage_name(STAGE_IDLE));
    return check_lengths(run, err) && prepare_meters(run, err) && prepare_prompts(run, err) &&
           save_result(run, err) && save_telemetry(run, err) && run_points(run, err);
}

static bool check_price(const struct run *run, struct error *err) {
    const struct plan *plan = run->plan;
    return isnan(plan->gpu_hour_price) || plan->gpu_count || power_has_meters(&run->power) ||
           fail(err, "--gpu-hour-price needs the number of GPUs, and no power source shows any; "
                     "add --gpu-count");
}

static bool begin(struct run *run, const struct plan *plan, struct error *err) {
    *run = (struct run){.plan = plan};
    if (!sweep_init(&run->sweep, plan, files_raise_limit(), err) ||
        !target_init(&run->target, plan, err) || !folder_open(&run->folder, plan->out, err))
        return false;
    stage_marks_add(&run->marks, run->folder.origin_ns, NO_POINT, stage_name(STAGE_STARTUP));
    if (!power_start(&run->power, plan, plan->command ? &run->target.server.endpoint.url : NULL,
                     err) ||
        !check_price(run, err))
        return false;
    prompts_init(&run->prompts, plan->salt);
    run->result = (struct result){.plan = plan_to_json(plan),
                                  .host = host_to_json(),
                                  .origin_ns = run->folder.origin_ns,
                                  .origin_unix_s = ns_to_s(run->folder.origin_unix_ns)};
    char *url = url_without_credentials(plan->url);
    json_object_set_new(run->result.plan, "url", text_to_json(url));
    free(url);
    return true;
}

bool run_execute(struct run *run, const struct plan *plan, struct error *err) {
    if (!begin(run, plan, err))
        return false;
    struct result *result = &run->result;
    bool ok = measure(run, err);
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
    sweep_fini(&run->sweep);
    power_fini(&run->power);
    free(run->marks.items);
    target_fini(&run->target);
    folder_close(&run->folder);
    result_fini(&run->result);
}
