#include "run/resume.h"

#include <errno.h>
#include <unistd.h>

#include "base/console.h"
#include "base/files.h"
#include "base/json.h"
#include "run/resume_check.h"
#include "run/saving.h"
#include "store/run_results.h"

static void note_point(void *context, const struct result *result,
                       const struct point_recording *point) {
    (void)result;
    struct run *run = context;
    run->kept_requests += point->requests.count;
    run->kept_scrapes += point->scrapes.count;
}

bool resume_rehearse(struct run *run, struct error *err) {
    json_t *saved = run_result_read(run->plan->out, &(struct error){0});
    bool ok = resume_check(run, saved, true, err);
    json_decref(saved);
    return ok;
}

/* So that the earlier points are not credited to another address or machine. */
static void note_resume(struct run *run) {
    const json_t *saved = run->earlier.saved;
    run->resumes = json_array();
    json_array_extend(run->resumes, json_object_get(saved, "resumes"));
    json_array_append_new(
        run->resumes,
        OBJECT_OF({"after_points", json_integer((json_int_t)run->result.point_count)},
                  {"start_s", json_real(ns_to_s(clock_now_ns() - run->folder.origin_ns))},
                  {"earlier_url", text_to_json(json_text_at(saved, "plan.url"))},
                  {"earlier_server", side_server_name(saved)},
                  {"earlier_host", text_to_json(json_text_at(saved, "host.name"))}));
}

bool resume_read(struct run *run, struct error *err) {
    struct saved_options options = {&run->plan->rules.slo, run->plan->rules.attainment, note_point,
                                    run, .stops_at_lost_server = true};
    struct result *old = &run->earlier.result, *result = &run->result;
    if (!saved_run_read(&run->earlier, run->folder.path, &options, err))
        return false;
    folder_set_start(&run->folder, old->origin_unix_s);
    int64_t shift_ns = run->folder.origin_ns - old->origin_ns;
    if (old->point_count && old->last_end_ns + shift_ns > clock_now_ns())
        return fail(err, "this machine's clock is behind the run's last point; set it right");
    for (struct summary *point = old->points; point < old->points + old->point_count; point++) {
        point->window_start_ns += point->window_start_ns ? shift_ns : 0;
        point->window_end_ns += point->window_end_ns ? shift_ns : 0;
    }
    result->points = old->points;
    result->point_count = old->point_count;
    result->charts = json_incref(old->charts);
    result->last_end_ns = old->point_count ? old->last_end_ns + shift_ns : 0;
    memcpy(result->startup, old->startup, sizeof result->startup);
    memset(old->startup, 0, sizeof old->startup);
    old->points = NULL;
    old->point_count = 0;
    json_array_extend(run->launches, json_object_get(old->about, "launches"));
    note_resume(run);
    /* The unfinished point's prompts may be in the server's cache, even under the same --salt. */
    run->points_begun = (uint64_t)(folder_unix_ns(&run->folder, clock_now_ns()) / NS_PER_MS);
    run->workload.prompts.next_number = run->points_begun << 20;
    console_say("going on after %zu finished point%s", result->point_count,
                result->point_count == 1 ? "" : "s");
    return true;
}

/* Keeps at most this many whole lines. */
static bool cut(const struct run *run, const char *name, size_t lines, struct error *err) {
    char *path = folder_file(&run->folder, name);
    struct buf block = {0};
    int64_t kept_bytes = 0;
    bool ok = true;
    for (int64_t at = 0;
         lines && (ok = files_read(path, at, FOLDER_APPEND_BYTES, &block)) && block.len;
         at += (int64_t)block.len, block.len = 0)
        for (struct span rest = buf_span(&block), line;
             lines && span_split(&rest, "\n", &line) && rest.at; lines--)
            kept_bytes = at + (rest.at - block.at);
    ok = (ok && !(kept_bytes ? truncate(path, kept_bytes) : unlink(path))) || errno == ENOENT ||
         fail_run(err, "cannot cut %s back to its finished points: %s", path, strerror(errno));
    buf_fini(&block);
    free(path);
    return ok;
}

bool resume_commit(struct run *run, struct error *err) {
    bool ok = resume_check(run, run->earlier.saved, false, err);
    run->may_write = ok;
    return ok && cut(run, "points.jsonl", run->result.point_count, err) &&
           cut(run, "requests.jsonl", run->kept_requests, err) &&
           cut(run, "server_metrics.csv", run->kept_scrapes + (run->kept_scrapes > 0), err) &&
           cut(run, "telemetry.csv", SIZE_MAX, err);
}
