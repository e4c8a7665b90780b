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

static bool save_result(struct run *run, struct error *err) {
    struct result *result = &run->result;
    const struct calibration *calibration = &run->prompts.calibration;
    json_decref(result->server);
    result->server = target_to_json(&run->target);
    json_object_set_new(result->server, "template_tokens",
                        calibration->counted ? json_real(calibration->overhead_tokens)
                                             : json_null());
    result->simulated = run->target.server.simulated;
    struct buf text = {0};
    json_add_text(&text, result_to_json(result), JSON_INDENT(2));
    buf_add_text(&text, "\n");
    bool ok = folder_replace(&run->folder, "result.json", buf_span(&text), err);
    buf_fini(&text);
    run->saved |= ok;
    return ok;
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

static bool prepare_prompts(struct run *run, struct error *err) {
    struct server *server = &run->target.server;
    const struct lengths_list *lengths = &run->plan->lengths;
    struct range input = lengths->items[0].input;
    for (size_t i = 0; i < lengths->count; i++) {
        if (!check_context(server, lengths->items[i], err))
            return false;
        input.min = (int32_t)min_i64(input.min, lengths->items[i].input.min);
        input.max = (int32_t)max_i64(input.max, lengths->items[i].input.max);
    }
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
    announce_point(run, run->target.progress.point, summary);
    progress_activity(&run->target.progress, NULL);
    /* The summary is the smaller, so it is saved even if the disk has no room for the rest. */
    bool kept = point_files_append(&run->folder, index, point, err);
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
    return launched && target_wait(&run->target, err) && prepare_prompts(run, err) &&
           save_result(run, err) && run_points(run, err);
}

static bool begin(struct run *run, const struct plan *plan, struct error *err) {
    int64_t now_ns = clock_now_ns();
    *run = (struct run){.plan = plan};
    if (!sweep_init(&run->sweep, plan, files_raise_limit(), err) ||
        !target_init(&run->target, plan, err) || !folder_open(&run->folder, plan->out, now_ns, err))
        return false;
    prompts_init(&run->prompts, plan->salt);
    run->result =
        (struct result){.plan = plan_to_json(plan),
                        .host = host_to_json(),
                        .origin_ns = now_ns,
                        .origin_unix_s = ns_to_s(now_ns + clock_unix_offset_ns(clock_now_ns()))};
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
    target_release(&run->target);
    return ok;
}

void run_fini(struct run *run) {
    sweep_fini(&run->sweep);
    target_fini(&run->target);
    folder_close(&run->folder);
    result_fini(&run->result);
}
