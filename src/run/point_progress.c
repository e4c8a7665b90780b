#include "run/point_progress.h"

#include <stdio.h>

#include "analysis/stats.h"
#include "base/text.h"

/* Over the last two seconds or so. */
static double recent_tokens_per_s(struct point_progress *progress) {
    size_t newest = progress->sample_count++ % PROGRESS_SAMPLES;
    size_t oldest = progress->sample_count > PROGRESS_SAMPLES ? (newest + 1) % PROGRESS_SAMPLES : 0;
    progress->samples[newest].at_ns = clock_now_ns();
    progress->samples[newest].tokens = progress->load.tokens;
    if (oldest == newest)
        return ratio((double)progress->load.tokens, ns_to_s(clock_now_ns() - progress->since_ns));
    return ratio((double)(progress->samples[newest].tokens - progress->samples[oldest].tokens),
                 ns_to_s(progress->samples[newest].at_ns - progress->samples[oldest].at_ns));
}

static void add_time_left(struct buf *detail, const char *before, int64_t left_ns,
                          const char *after) {
    buf_printf(detail, "%s%s left%s", before,
               text_duration((left_ns / NS_PER_S + 1) * NS_PER_S).text, after);
}

/* Later points are taken to last as long as those so far, this one included. */
static void add_run_time_left(const struct point_progress *progress, struct buf *detail) {
    const struct run_pace *pace = &progress->pace;
    int64_t now_ns = clock_now_ns(), spent_ns = now_ns - progress->since_ns,
            left_ns = progress->load.stage_left_ns;
    int64_t budget_left_ns = max_i64(pace->deadline_ns - now_ns, 0);
    bool knows_this_point = left_ns >= 0 && progress->load.stage != STAGE_WARMUP;
    if (progress->later_points && (knows_this_point || pace->points)) {
        int64_t this_ns = knows_this_point ? spent_ns + left_ns
                                           : max_i64(spent_ns, pace->spent_ns / pace->points);
        double each_ns = (double)(pace->spent_ns + this_ns) / (double)(pace->points + 1);
        double run_ns = (double)(this_ns - spent_ns) + each_ns * (double)progress->later_points;
        add_time_left(detail, "; about ", llround(fmin(run_ns, fmin((double)budget_left_ns, 1e18))),
                      " for the run");
    } else if (pace->deadline_ns != NEVER_NS) {
        add_time_left(detail, "; at most ", budget_left_ns, " for the run");
    }
}

static void describe_point(void *context, struct buf *topic, struct buf *detail) {
    struct point_progress *progress = context;
    const struct load_progress *load = &progress->load;
    const struct stage_length *measure = &progress->spec->measure;
    int64_t left_ns = load->stage_left_ns;
    buf_printf(topic, "%s: %s", progress->name, stage_name((enum stage)load->stage));
    buf_add(detail, buf_span(topic));
    long long unprimed = load->unprimed_sessions;
    if (unprimed) {
        buf_add_text(topic, ", priming");
        buf_printf(detail, ", filling the cache for %lld more session%s", unprimed,
                   unprimed > 1 ? "s" : "");
    }
    if (load->stage == STAGE_MEASURE && measure->duration_ns)
        buf_printf(detail, ", %lld done", (long long)load->finished);
    else if (load->stage == STAGE_MEASURE)
        buf_printf(detail, ", %lld/%lld done", (long long)load->finished,
                   (long long)measure->requests);
    bool is_a_cap = load->stage == STAGE_MEASURE && measure->precision > 0 &&
                    load_is_open(progress->spec->kind);
    if (left_ns > 0)
        add_time_left(detail, is_a_cap ? ", at most " : ", ", left_ns, "");
    else if (load->stage == STAGE_MEASURE && measure->precision > 0)
        buf_add_text(detail, ", until precise");
    /* A primer has one output token and a rerank none, which would look like a stalled server. */
    double tokens_per_s = recent_tokens_per_s(progress);
    if (!unprimed && load->tokens)
        buf_printf(detail, ", %.0f tok/s", tokens_per_s);
    buf_printf(detail, ", %lld in flight", (long long)load->in_flight);
    if (load->failed)
        buf_printf(detail, ", %lld failed", (long long)load->failed);
    if (load->overdue)
        buf_printf(detail, ", %lld unanswered", (long long)load->overdue);
    add_run_time_left(progress, detail);
}

void point_progress_begin(struct point_progress *point, struct progress *progress,
                          const struct point_spec *spec, size_t number, size_t count,
                          struct run_pace pace) {
    *point = (struct point_progress){.spec = spec,
                                     .since_ns = clock_now_ns(),
                                     .pace = pace,
                                     .later_points = count > number ? count - number : 0,
                                     .load.stage = STAGE_WARMUP};
    char of_count[24] = "";
    if (count)
        snprintf(of_count, sizeof of_count, "/%zu", count);
    snprintf(point->name, sizeof point->name, "[%zu%s] %s", number, of_count, spec->label);
    progress_activity(progress, NULL);
    progress->describe = describe_point;
    progress->context = point;
}
