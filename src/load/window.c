#include "load/window.h"

#include "base/clock.h"

/* Nothing else is in flight during a whole window, so its edges can be the requests' own. */
static void fit_whole_window(struct point_recording *point) {
    point->window_start_ns = point->window_end_ns = 0;
    FOR_EACH_REQUEST (request, point) {
        if (request->stage != STAGE_MEASURE)
            continue;
        if (!point->window_start_ns || request->start_ns < point->window_start_ns)
            point->window_start_ns = request->start_ns;
        point->window_end_ns = max_i64(point->window_end_ns, request->done_ns);
    }
}

/* A rate plan's segments are counted from the window's start, and its pauses are part of it. */
static void fit_to_plan(struct point_recording *point, int64_t start_ns) {
    int64_t end_ns = start_ns + rate_plan_duration_ns(&point->spec.rate_plan);
    if (point->spec.window == WINDOW_WHOLE && !point->cap)
        point->window_end_ns = max_i64(point->window_end_ns, end_ns);
    point->window_start_ns = min_i64(start_ns, point->end_ns);
    point->window_end_ns = clamp_i64(point->window_end_ns, point->window_start_ns, point->end_ns);
}

/* Of the last requests before a stop, only the quick ones finish, and they would make the latencies
 * read low. So the measured ones end with the last that had as long as the slowest took. */
static int64_t last_fair_start_ns(const struct point_recording *point) {
    int64_t first_cut_ns = NEVER_NS, longest_ns = -1;
    if (!ending_is_partial(point->ending) || point->spec.window == WINDOW_WHOLE)
        return NEVER_NS;
    FOR_EACH_REQUEST (request, point) {
        if (request->stage == STAGE_MEASURE && request->outcome == OUTCOME_CANCELLED)
            first_cut_ns = min_i64(first_cut_ns, request->start_ns);
        else if (record_is_measured_ok(request))
            longest_ns = max_i64(longest_ns, request->done_ns - request->start_ns);
    }
    return longest_ns < 0 ? NEVER_NS : max_i64(first_cut_ns - 1, point->end_ns - longest_ns);
}

/* How much of a cancelled whole reply was made is unknown, so the window ends before the first of
 * them began. An overloaded point counts replies when they end, and needs no such care. */
static void end_where_work_is_known(struct point_recording *point) {
    int64_t known_until_ns = point->window_end_ns;
    FOR_EACH_REQUEST (request, point) {
        if (request->events)
            return;
        if (request->outcome == OUTCOME_CANCELLED)
            known_until_ns = min_i64(known_until_ns, request->start_ns);
    }
    point->window_end_ns = max_i64(known_until_ns, point->window_start_ns);
}

static void restage(struct point_recording *point, int64_t first_measured_id,
                    int64_t last_start_ns) {
    struct request_log log = {0};
    FOR_EACH_REQUEST (request, point) {
        struct request_record copy = *request;
        if (copy.id < first_measured_id &&
            (!point->window_start_ns || copy.done_ns <= point->window_start_ns)) {
            copy.stage = STAGE_WARMUP;
            copy.window_tokens = 0;
        }
        if (copy.stage == STAGE_MEASURE && copy.start_ns > last_start_ns &&
            !outcome_is_failure(copy.outcome))
            copy.stage = STAGE_COOLDOWN;
        request_log_add(&log, &copy);
    }
    request_log_fini(&point->requests);
    point->requests = log;
}

void window_record(struct point_recording *point, int64_t start_ns, int64_t end_ns,
                   int64_t first_measured_id) {
    /* A window that was fixed ahead may lie beyond an early end. */
    int64_t latest_ns = point->ending == ENDING_COMPLETE ? NEVER_NS : point->end_ns;
    point->window_start_ns = min_i64(start_ns, latest_ns);
    point->window_end_ns = min_i64(end_ns, latest_ns);
    if (first_measured_id)
        restage(point, first_measured_id, NEVER_NS);
    int64_t last_start_ns = last_fair_start_ns(point);
    if (last_start_ns < point->end_ns)
        restage(point, 0, last_start_ns);
    if (point->spec.window == WINDOW_WHOLE)
        fit_whole_window(point);
    if (point->spec.rate_plan.count && start_ns)
        fit_to_plan(point, start_ns);
    if (ending_is_partial(point->ending))
        end_where_work_is_known(point);
}
