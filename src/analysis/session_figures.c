#include "analysis/session_figures.h"

#include <stdlib.h>

#include "analysis/period.h"
#include "base/memory.h"

/* What one request, or all of them, show of a session. */
struct life {
    int64_t session;
    struct period period;
    int64_t failed_ns; /* or 0 */
    bool has_start, has_finished, is_measured;
};

static int by_session(const void *first, const void *second) {
    const struct life *one = first, *other = second;
    return (one->session > other->session) - (one->session < other->session);
}

static void merge(struct life *life, const struct life *part) {
    life->period = (struct period){min_i64(life->period.from_ns, part->period.from_ns),
                                   max_i64(life->period.to_ns, part->period.to_ns)};
    life->failed_ns = max_i64(life->failed_ns, part->failed_ns);
    life->has_start |= part->has_start;
    life->has_finished |= part->has_finished;
    life->is_measured |= part->is_measured;
}

static struct life *lives_of(const struct point_recording *point, size_t *count) {
    struct life *lives = alloc_zeroed(point->requests.count + 1, sizeof *lives);
    size_t parts = 0;
    FOR_EACH_REQUEST (request, point)
        if (request->session)
            lives[parts++] =
                (struct life){request->session,
                              {request->start_ns, request->done_ns},
                              outcome_is_failure(request->outcome) ? request->done_ns : 0,
                              request->turn == 1,
                              request->ends_session,
                              request->stage == STAGE_MEASURE};
    qsort(lives, parts, sizeof *lives, by_session);
    *count = 0;
    for (size_t i = 0; i < parts; i++)
        if (*count && lives[*count - 1].session == lives[i].session)
            merge(&lives[*count - 1], &lives[i]);
        else
            lives[(*count)++] = lives[i];
    return lives;
}

static bool is_within(struct period period, int64_t at_ns) {
    return at_ns >= period.from_ns && at_ns <= period.to_ns;
}

static void count_sessions(struct session_figures *figures, const struct point_recording *point) {
    struct period window = {point->window_start_ns, point->window_end_ns};
    bool is_whole = point->spec.window == WINDOW_WHOLE, has_all_times = is_whole;
    size_t count, timed = 0;
    struct life *lives = lives_of(point, &count);
    double *times_s = alloc_zeroed(count + 1, sizeof *times_s), live_ns = 0;
    for (struct life *life = lives; life < lives + count; life++) {
        /* A whole window ends at its last output, a moment before that reply does. */
        if (is_whole && !life->is_measured)
            continue;
        bool is_over = life->has_finished || life->failed_ns;
        figures->started += life->has_start && is_within(window, life->period.from_ns);
        figures->finished +=
            life->has_finished && (is_whole || is_within(window, life->period.to_ns));
        figures->failed += life->failed_ns && (is_whole || is_within(window, life->failed_ns));
        if (life->has_finished)
            times_s[timed++] = ns_to_s(period_ns(life->period));
        /* Those that were cut off are the long ones. */
        has_all_times &= is_over && life->has_start;
        /* One that was joined part-way was live, in a pause, before its first request. */
        struct period live = {life->has_start ? life->period.from_ns : window.from_ns,
                              is_over ? life->period.to_ns : window.to_ns};
        live_ns += (double)max_i64(period_shared_ns(live, window), 0);
    }
    figures->mean_live = ratio(live_ns, (double)period_ns(window));
    figures->time_s = stats_of(times_s, has_all_times ? timed : 0);
    free(times_s);
    free(lives);
}

/* The first request's cycle may include an idle spell between two sessions. */
static struct estimate mean_cycle_s(const struct batching *batching) {
    struct ratio_series series = {0};
    FOR_EACH_REQUEST (request, batching->point) {
        if (!record_is_measured_ok(request))
            continue;
        int64_t most_ns = request->turn == 1 ? request->done_ns - request->start_ns : NEVER_NS;
        ratio_series_add(&series, batching_find(batching, request),
                         ns_to_s(min_i64(request->cycle_ns, most_ns)), 1);
    }
    return ratio_estimate(&series, batching->dependence);
}

/* Of a Poisson count, by its square root. */
static struct interval count_interval(double count) {
    return (struct interval){pow(fmax(sqrt(count) - NORMAL_POINT / 2, 0), 2),
                             pow(sqrt(count + 1) + NORMAL_POINT / 2, 2)};
}

struct session_figures session_figures_of(const struct batching *batching, const struct work *work,
                                          struct interval requests_per_s) {
    const struct point_spec *spec = &batching->point->spec;
    struct session_figures figures = {NAN,   NAN, NAN,         NAN,         NAN,
                                      false, NAN, NO_INTERVAL, NO_INTERVAL, stats_of(NULL, 0)};
    if (!point_spec_has_sessions(spec) || !batching->point->window_start_ns)
        return figures;
    figures.started = figures.finished = figures.failed = 0;
    count_sessions(&figures, batching->point);
    bool is_whole = spec->window == WINDOW_WHOLE;
    double rate = work_per_s(work).requests, hours = work->seconds / 3600;
    /* Few sessions end inside a steady window. But once some fail, requests no longer stand for
     * finished sessions. */
    figures.is_counted = is_whole || figures.failed > 0;
    figures.per_hour =
        figures.is_counted ? ratio(figures.finished, hours) : 3600 * rate / spec->session_requests;
    if (figures.failed > 0 || figures.per_hour == 0)
        figures.per_hour_interval =
            interval_rescaled(count_interval(figures.finished), hours, 1, 1);
    else
        figures.per_hour_interval = interval_rescaled(requests_per_s, rate, figures.per_hour, 1);

    struct estimate cycle = mean_cycle_s(batching);
    if (figures.time_s.count)
        figures.mean_time_s = figures.time_s.mean;
    else if (!is_whole || figures.finished > 0) /* or only early turns were seen */
        figures.mean_time_s = spec->session_requests * cycle.value;
    figures.mean_time_interval =
        interval_rescaled(cycle.interval, cycle.value, figures.mean_time_s, 1);
    return figures;
}
