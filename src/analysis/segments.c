#include "analysis/segments.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/period.h"
#include "base/memory.h"
#include "base/text.h"

static struct period period_of_segment(const struct point_recording *point, size_t index) {
    const struct rate_plan *plan = &point->spec.rate_plan;
    return (struct period){point->window_start_ns + rate_plan_start_ns(plan, index),
                           point->window_start_ns + rate_plan_start_ns(plan, index + 1)};
}

static double streamed_share(const struct point_recording *point,
                             const struct request_record *request, size_t index,
                             struct period period) {
    size_t count;
    const struct crossing *crossings = segment_log_find(&point->segment_log, request->id, &count);
    for (size_t i = 0; i < count; i++)
        if ((size_t)crossings[i].segment == index)
            return crossings[i].share;
    return request->first_ns >= period.from_ns && request->last_ns < period.to_ns;
}

/* The requests of other segments stay, unmeasured, for the work that they did in this one. So do
 * all the requests of sessions, which have a past. */
static void add_requests(const struct point_recording *point, size_t index,
                         struct point_recording *part) {
    struct period period = {part->window_start_ns, part->window_end_ns};
    FOR_EACH_REQUEST (request, point) {
        size_t own = rate_plan_segment_due(&point->spec.rate_plan,
                                           request->start_ns - point->window_start_ns);
        bool is_own = request->stage == STAGE_MEASURE && own == index;
        if (!is_own && !point_spec_has_sessions(&point->spec) &&
            (request->done_ns < period.from_ns || request->start_ns >= period.to_ns))
            continue;
        struct request_record copy = *request;
        if (request->stage == STAGE_MEASURE && !is_own)
            copy.stage = own < index ? STAGE_WARMUP : STAGE_COOLDOWN;
        if (request->events)
            copy.window_tokens =
                streamed_share(point, request, index, period) * request->output_tokens;
        if (is_own && request->outcome == OUTCOME_CANCELLED)
            part->ending = point->ending;
        request_log_add(&part->requests, &copy);
    }
}

static struct point_spec spec_of_segment(const struct point_spec *whole, size_t index) {
    struct point_spec spec = *whole;
    const struct rate_segment *segment = &whole->rate_plan.segments[index];
    spec.kind = LOAD_RATE;
    spec.window = WINDOW_STEADY;
    spec.load = segment_mean_per_s(segment);
    spec.rate_plan = (struct rate_plan){1, {*segment}};
    spec.segment = (int32_t)index + 1;
    snprintf(spec.label, sizeof spec.label, "%.76s" PART_SEPARATOR "segment %d", whole->label,
             spec.segment % 100);
    return spec;
}

static void summarise_segment(struct summary *segment, const struct point_recording *point,
                              size_t index, const struct point_rules *rules) {
    struct point_spec spec = spec_of_segment(&point->spec, index);
    struct point_recording *part = point_recording_new(&spec);
    struct period period = period_of_segment(point, index);
    part->start_ns = part->window_start_ns = period.from_ns;
    part->end_ns = part->window_end_ns = min_i64(period.to_ns, point->window_end_ns);
    if (part->window_end_ns < period.to_ns) {
        part->ending = point->ending;
        part->cap = point->cap;
    }
    part->replicas = point->replicas;
    part->shared_prompt_tokens = point->shared_prompt_tokens;
    part->messages = point->messages;
    part->message_count = point->message_count;
    if (point->segment_log.itl[index])
        part->itl = *point->segment_log.itl[index];
    part->timeline = point->timeline;
    add_requests(point, index, part);
    summary_init_part(segment, part, rules);
    FOR_EACH_REQUEST (request, part) {
        int64_t first_ns = record_first_output_ns(request);
        segment->waiting_at_end += request->start_ns < part->window_end_ns &&
                                   (first_ns ? first_ns : request->done_ns) >= part->window_end_ns;
    }
    /* With nothing to do, a server's throughput is known. */
    if (isnan(segment->whole.work.requests) && !segment->whole.measured.failed)
        segment->whole.work = (struct work){.seconds = segment->whole.work.seconds};
    part->messages = NULL;
    part->message_count = 0;
    point_recording_free(part);
}

/* A whole window that --budget cut also holds its drain, which is no part of the plan. */
static size_t segments_reached(const struct point_recording *point) {
    const struct rate_plan *plan = &point->spec.rate_plan;
    if (point->spec.window == WINDOW_STEADY || !point->cap) {
        int64_t reached_ns = point->window_end_ns - point->window_start_ns;
        size_t last = rate_plan_segment_due(plan, reached_ns - 1);
        return reached_ns > 0 ? last + 1 : 0;
    }
    int64_t last_due_ns = 0;
    FOR_EACH_REQUEST (request, point)
        last_due_ns = max_i64(last_due_ns, request->start_ns);
    return rate_plan_find(plan, last_due_ns - point->window_start_ns);
}

void segments_summarise(struct summary *summary, const struct point_recording *point,
                        const struct point_rules *rules) {
    if (point->spec.kind != LOAD_RATE_PLAN || !point->window_start_ns)
        return;
    for (size_t i = 0, count = segments_reached(point); i < count; i++)
        summarise_segment(&APPEND(summary->segments, summary->segment_count), point, i, rules);
    recoveries_find(summary, point);
}

static double mean_wait_ms(const struct summary *segment) {
    const struct stats *figures = segment->whole.figures;
    return figures[figures[FIGURE_TTFT].count ? FIGURE_TTFT : FIGURE_E2E].mean;
}

/* These had no time to queue, even if every segment has a backlog. */
static double early_wait_ms(const struct point_recording *point) {
    enum { EARLY_REQUESTS = 32 };
    double sum_ms = 0, count = 0;
    FOR_EACH_REQUEST (request, point) {
        if (request->outcome != OUTCOME_OK || request->id % IDS_PER_POINT >= EARLY_REQUESTS)
            continue;
        sum_ms += ns_to_ms(record_first_output_ns(request) - request->start_ns);
        count++;
    }
    return ratio(sum_ms, count);
}

/* By Little's law, so many wait at any time although nothing queues. The first requests of sessions
 * are shorter than the rest, and do not stand for them. */
static double usual_waiting(const struct summary *summary, const struct point_recording *point) {
    const double chance_wait_ms = 100; /* random arrivals make short queues of their own */
    const struct summary *last = &summary->segments[summary->segment_count - 1];
    double wait_ms = point_spec_has_sessions(&point->spec) ? NAN : early_wait_ms(point);
    for (size_t i = 0; i < summary->segment_count; i++)
        wait_ms = fmin(wait_ms, mean_wait_ms(&summary->segments[i]));
    return last->spec.rate_plan.segments->to_per_s * fmax(last->spec.session_requests, 1) *
           (wait_ms + chance_wait_ms) / 1e3;
}

void audit_backlog(struct summary *summary, const struct point_recording *point) {
    const double least_backlog = 10, least_excess = 5;
    if (!summary->segment_count || summary->cap || ending_is_cut_off(summary->ending))
        return;
    const struct summary *last = &summary->segments[summary->segment_count - 1], *burst = NULL;
    for (const struct summary *segment = summary->segments; segment < last; segment++)
        if (segment->recovery.verdict == RECOVERY_NEVER)
            burst = segment;
    bool has_backlog = (double)last->waiting_at_end >=
                       least_backlog + least_excess * usual_waiting(summary, point);
    if (!burst && !has_backlog && !last->overloaded && summary->ending != ENDING_OVERLOADED)
        return;
    char waiting[64] = "", since[96] = "", cut[160] = "";
    if (last->waiting_at_end)
        snprintf(waiting, sizeof waiting, ": %" PRId64 " request%s still had no output",
                 last->waiting_at_end, last->waiting_at_end == 1 ? "" : "s");
    if (burst)
        snprintf(since, sizeof since, " Latency had not come back since the burst in segment %d.",
                 burst->spec.segment);
    if (summary->ending == ENDING_OVERLOADED)
        snprintf(cut, sizeof cut,
                 " The wait for them was given up, and %" PRId64
                 " were cancelled, so the latencies are lower bounds.",
                 summary->whole.measured.cancelled);
    findings_raise(&summary->findings, CHECK_BACKLOG_REMAINED, WARNING,
                   "The server had not caught up when the plan ended%s.%s%s To see whether it "
                   "recovers, end the plan "
                   "with a longer or calmer segment.",
                   waiting, since, cut);
}
