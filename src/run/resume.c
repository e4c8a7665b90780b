#include "run/resume.h"

#include <errno.h>
#include <unistd.h>

#include "base/files.h"
#include "base/json.h"
#include "gate/alike.h"
#include "report/console.h"
#include "run/saving.h"

static void note_point(void *context, const struct result *result,
                       const struct point_recording *point) {
    (void)result;
    struct run *run = context;
    run->kept_requests += point->requests.count;
    run->kept_scrapes += point->scrapes.count;
}

/* What the points of one folder must have in common. */
static json_t *constants_of(const json_t *result) {
    static const char *const flags[] = {"command", "env", "concurrency", "batch", "rate", "speed"};
    json_t *constants = json_copy(json_object_get(result, "workload"));
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        json_object_set(constants, flags[i], json_object_get(json_at(result, "plan"), flags[i]));
    return constants;
}

static bool check_unchanged(struct run *run, bool planned, struct error *err) {
    json_t *result = run_to_json(run), *before = constants_of(run->earlier.saved),
           *now = constants_of(result);
    struct difference found;
    bool ok = !run->kept_requests ||
              alike_fields(before, now, run->plan->allow_different, planned, &found) ||
              fail(err,
                   "%s was %s and is now %s, so old and new points would be unlike; give the same "
                   "flags and variables, or add --allow-different %s",
                   found.field, found.before, found.now, found.field);
    json_decref(result);
    json_decref(before);
    json_decref(now);
    return ok;
}

bool resume_read(struct run *run, struct error *err) {
    struct saved_options options = {&run->plan->slo, run->plan->attainment, note_point, run,
                                    .stops_at_lost_server = true};
    struct result *old = &run->earlier.result, *result = &run->result;
    if (!saved_run_read(&run->earlier, run->folder.path, &options, err) ||
        !check_unchanged(run, true, err))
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
    bool ok = check_unchanged(run, false, err);
    run->may_write = ok;
    return ok && cut(run, "points.jsonl", run->result.point_count, err) &&
           cut(run, "requests.jsonl", run->kept_requests, err) &&
           cut(run, "server_metrics.csv", run->kept_scrapes + (run->kept_scrapes > 0), err) &&
           cut(run, "telemetry.csv", SIZE_MAX, err);
}
