#include "run/point.h"

#include <inttypes.h>

#include "base/text.h"
#include "recording/point_files.h"
#include "recording/scrape_file.h"
#include "report/console.h"
#include "run/run_energy.h"
#include "server/probe.h"

/* Enough to date the counter of the slowest exporter. */
#define KEPT_SAMPLES_NS (120 * NS_PER_S)

static void announce_point(const struct run *run, const char *name, const struct summary *point) {
    const struct stats *ttft = &point->figures[FIGURE_TTFT], *e2e = &point->figures[FIGURE_E2E];
    char attainment[32] = "";
    if (slo_is_set(&point->goodput.slo) && point->measured.sent)
        snprintf(attainment, sizeof attainment, ", %.1f%% within the SLO",
                 floor(1000 * point->goodput.attainment) / 10);
    bool embeds = run->workload.settings.embeds;
    console_say("%s: %s %stok/s, %s p50 %s ms, %" PRId64 " ok, %" PRId64 " failed%s%s%s", name,
                text_figure(embeds ? ratio(point->work.input_tokens, point->work.seconds)
                                   : summary_output_tokens_per_s(point))
                    .text,
                embeds ? "input " : "", ttft->count ? "TTFT" : "E2E",
                text_figure(ttft->count ? ttft->p50 : e2e->p50).text, point->measured.ok,
                point->measured.failed, attainment, summary_is_invalid(point) ? ", invalid" : "",
                run->result.simulated ? " (simulated)" : "");
}

static bool keep_point(struct run *run, struct point_recording *point, struct error *err) {
    struct result *result = &run->result;
    size_t index = result->point_count;
    run_energy_choose(run, point);
    result_add_point(result, point, power_lock(&run->power));
    power_unlock(&run->power);
    if (run->program->on_point)
        run->program->on_point(run->program->context, result, point);
    announce_point(run, run->target.progress.point, &result->points[index]);
    progress_activity(&run->target.progress, NULL);
    /* The point's own line goes last, since it vouches for the rest. The summary is the smallest,
     * so it is saved even if the disk has no room for them. */
    bool kept = run_save_telemetry(run, err) &&
                scrape_file_append(&run->folder, &point->scrapes, &run->marks, err) &&
                point_files_append(&run->folder, index, point, err);
    if (run->power.announced_gpus)
        power_forget(&run->power, point->end_ns - KEPT_SAMPLES_NS);
    return run_save(run, err) && kept;
}

static bool lost_contact(const struct point_recording *point) {
    const struct request_record *last = &point->requests[point->request_count - 1];
    return last->outcome == OUTCOME_CONNECT || last->outcome == OUTCOME_RESET ||
           last->outcome == OUTCOME_TRUNCATED;
}

static bool left_work_behind(const struct summary *point) {
    return point->ending == ENDING_OVERLOADED || point->failures[OUTCOME_TIMEOUT].count ||
           point->failures[OUTCOME_STALLED].count;
}

static bool apply_load(struct run *run, struct point_recording *point, struct error *err) {
    const struct plan *plan = run->plan;
    struct server *server = &run->target.server;
    const struct point_spec *spec = &point->spec;
    struct api_choices choices = server->template.choices;
    struct api_template template;
    choices.stream &= !point->spec.whole_replies;
    /* A batch file's bodies have their own model, and end where the model ends them. */
    if (run->workload.dataset.row_count && run->workload.dataset.rows->form == FORM_BODY) {
        choices.model = plan->model;
        choices.fields &= spec->lengths.output.max ? ~0U : ~(unsigned)FIELD_IGNORE_EOS;
    }
    api_template_init(&template, &server->paths, &choices);
    struct load_job job = {
        &server->endpoint,        &template,        &run->workload,       (uint64_t)plan->seed,
        plan->connect_timeout_ns, plan->timeout_ns, plan->idle_timeout_ns};
    stage_marks_add(&run->marks, clock_now_ns(), (int)run->result.point_count,
                    stage_name(STAGE_WARMUP));
    scraper_begin(&run->scraper, &point->scrapes);
    bool ok = load_run(&job, &run->target.waiter, &run->target.progress.load, point, err);
    struct wire_side done = wire_side_of(point);
    scraper_end(&run->scraper, done.requests, done.output_tokens);
    if (point->scrapes.count && !point->scrapes.has_after && point->ending != ENDING_SERVER_LOST)
        console_say("warning: the server's own figures are missing for this point: %s",
                    run->scraper.problem.message);
    stage_marks_add_window(&run->marks, (int)run->result.point_count, point);
    api_template_fini(&template);
    return ok;
}

bool run_point(struct run *run, const struct point_spec *spec, size_t point_count,
               struct error *err) {
    struct target *target = &run->target;
    size_t index = run->result.point_count;
    if (index && left_work_behind(&run->result.points[index - 1])) {
        progress_activity(&target->progress, "waiting for the server to work off its backlog");
        probe_until_drained(&target->server);
    }
    if (target->waiter.halted)
        return fail_run(err, "stopped between points");
    if (!run->saved && !run_save(run, err))
        return false;
    struct point_recording *point = point_recording_new(spec);
    progress_point(&target->progress, spec, index + 1, point_count);
    bool ok = apply_load(run, point, err);
    if (ok && point->ending != ENDING_SERVER_LOST && lost_contact(point) &&
        !server_answers(&target->server) && !target->waiter.signal)
        point->ending = ENDING_SERVER_LOST;
    bool lost = point->ending == ENDING_SERVER_LOST;
    if (ok && point->request_count && !(lost && target->waiter.signal))
        ok = keep_point(run, point, err);
    point_recording_free(point);
    if (ok && lost)
        return fail_run(err, "the server at %s stopped answering during the run; see its log",
                        target->server.endpoint.url.authority);
    return ok;
}
