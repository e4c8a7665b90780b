#include "run/progress.h"

#include "analysis/stats.h"
#include "base/console.h"
#include "base/text.h"

void progress_activity(struct progress *progress, const char *activity) {
    struct progress fresh = {
        .activity = activity, .fetcher = progress->fetcher, .since_ns = clock_now_ns()};
    memcpy(fresh.point, progress->point, sizeof fresh.point);
    *progress = fresh;
    console_clear_status();
}

void progress_await(struct progress *progress, const struct server *server) {
    progress_activity(progress, NULL);
    progress->awaited_server = server;
}

void progress_point(struct progress *progress, const struct point_spec *spec, size_t number,
                    size_t count) {
    progress_activity(progress, NULL);
    progress->spec = spec;
    progress->load.stage = STAGE_WARMUP;
    char of_count[24] = "";
    if (count)
        snprintf(of_count, sizeof of_count, "/%zu", count);
    snprintf(progress->point, sizeof progress->point, "[%zu%s] %s", number, of_count, spec->label);
}

/* Over the last two seconds or so. */
static double recent_tokens_per_s(struct progress *progress) {
    size_t newest = progress->sample_count++ % PROGRESS_SAMPLES;
    size_t oldest = progress->sample_count > PROGRESS_SAMPLES ? (newest + 1) % PROGRESS_SAMPLES : 0;
    progress->samples[newest].at_ns = clock_now_ns();
    progress->samples[newest].tokens = progress->load.tokens;
    if (oldest == newest)
        return ratio((double)progress->load.tokens, ns_to_s(clock_now_ns() - progress->since_ns));
    return ratio((double)(progress->samples[newest].tokens - progress->samples[oldest].tokens),
                 ns_to_s(progress->samples[newest].at_ns - progress->samples[oldest].at_ns));
}

static void describe_point(struct progress *progress, struct buf *topic, struct buf *detail) {
    const struct load_progress *load = &progress->load;
    const struct stage_length *measure = &progress->spec->measure;
    int64_t left_ns = load->stage_left_ns;
    buf_printf(topic, "%s: %s", progress->point, stage_name((enum stage)load->stage));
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

void progress_show(struct progress *progress) {
    struct buf topic = {0}, detail = {0};
    int64_t elapsed_ns = clock_now_ns() - progress->since_ns;
    if (progress->awaited_server) {
        struct span awaited = buf_span(&progress->awaited_server->awaited);
        buf_printf(&topic, "%.*s", (int)awaited.len, awaited.at);
        buf_printf(&detail, "waiting %s for %s", text_duration(elapsed_ns).text, buf_text(&topic));
    } else if (progress->activity && elapsed_ns > NS_PER_S / 2) {
        buf_add_text(&topic, progress->activity);
        buf_printf(&detail, "%s, %s so far", progress->activity, text_duration(elapsed_ns).text);
    } else if (progress->spec) {
        struct buf rest = {0};
        describe_point(progress, &topic, &rest);
        buf_printf(&detail, "%s%s", buf_text(&topic), buf_text(&rest));
        buf_fini(&rest);
    }
    const struct fetcher *fetcher = progress->fetcher;
    if (detail.len && fetcher && fetcher->backoff.until_ns > clock_now_ns()) {
        buf_add_text(&topic, ", rate limited");
        buf_printf(&detail, "; the server refused a request, so the next goes in %s",
                   text_duration(fetcher->backoff.until_ns - clock_now_ns()).text);
    }
    if (detail.len)
        console_status(buf_text(&topic), buf_text(&detail));
    buf_fini(&topic);
    buf_fini(&detail);
}
