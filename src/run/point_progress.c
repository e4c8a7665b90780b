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

static void describe_point(void *context, struct buf *topic, struct buf *detail) {
    struct point_progress *progress = context;
    const struct load_progress *load = &progress->load;
    const struct stage_length *measure = &progress->spec->measure;
    int64_t left_ns = load->stage_left_ns;
    buf_printf(topic, "%s: %s", progress->name, stage_name((enum stage)load->stage));
    buf_add(detail, buf_span(topic));
    if (load->stage == STAGE_MEASURE && measure->duration_ns)
        buf_printf(detail, ", %lld done", (long long)load->finished);
    else if (load->stage == STAGE_MEASURE)
        buf_printf(detail, ", %lld/%lld done", (long long)load->finished,
                   (long long)measure->requests);
    if (left_ns > 0)
        buf_printf(detail, ", %s left", text_duration((left_ns / NS_PER_S + 1) * NS_PER_S).text);
    buf_printf(detail, ", %.0f tok/s, %lld in flight", recent_tokens_per_s(progress),
               (long long)load->in_flight);
    if (load->failed)
        buf_printf(detail, ", %lld failed", (long long)load->failed);
}

void point_progress_begin(struct point_progress *point, struct progress *progress,
                          const struct point_spec *spec, size_t number, size_t count) {
    *point = (struct point_progress){
        .spec = spec, .since_ns = clock_now_ns(), .load.stage = STAGE_WARMUP};
    char of_count[24] = "";
    if (count)
        snprintf(of_count, sizeof of_count, "/%zu", count);
    snprintf(point->name, sizeof point->name, "[%zu%s] %s", number, of_count, spec->label);
    progress_activity(progress, NULL);
    progress->describe = describe_point;
    progress->context = point;
}
