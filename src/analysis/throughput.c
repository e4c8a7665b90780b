#include "analysis/throughput.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/figures.h"
#include "base/memory.h"

struct work work_per_s(const struct work *work) {
    return (struct work){.seconds = 1,
                         .requests = ratio(work->requests, work->seconds),
                         .input_tokens = ratio(work->input_tokens, work->seconds),
                         .output_tokens = ratio(work->output_tokens, work->seconds),
                         .audio_s = ratio(work->audio_s, work->seconds)};
}

static int64_t overlap_ns(const struct point_recording *point, int64_t from_ns, int64_t to_ns) {
    return max_i64(0,
                   min_i64(to_ns, point->window_end_ns) - max_i64(from_ns, point->window_start_ns));
}

static bool is_in_window(const struct point_recording *point, int64_t at_ns) {
    return at_ns >= point->window_start_ns && at_ns <= point->window_end_ns;
}

double output_tokens_in(const struct point_recording *point, const struct request_record *request) {
    const struct point_spec *spec = &point->spec;
    return spec->class_count && spec->classes[request->request_class].has_no_output
               ? 0
               : figure_of(FIGURE_OUTPUT_TOKENS, request);
}

static void add_share(struct work *work, const struct point_recording *point,
                      const struct request_record *request, double share) {
    if (share <= 0 || outcome_is_failure(request->outcome))
        return;
    work->output_tokens += share * output_tokens_in(point, request);
    /* One that was abandoned had all of its prompt read, and will never be a finished request. */
    if (request->outcome == OUTCOME_ABANDONED) {
        work->input_tokens += share * abandoned_input_tokens(request);
        return;
    }
    /* One that was shortened or cancelled did only a part of a whole request's work. */
    bool is_ok = request->outcome == OUTCOME_OK;
    double sent =
        is_ok ? request->output_tokens : fmax(request->asked_output_tokens, request->output_tokens);
    if (!is_ok && request->asked_output_tokens <= 0)
        return;
    if (!is_ok || request->skipped_tokens)
        share *= fmax(request->output_tokens, 0) / fmax(sent + request->skipped_tokens, 1);
    double input_tokens = is_ok || request->asked_input_tokens < 0
                              ? figure_of(FIGURE_INPUT_TOKENS, request)
                              : request->asked_input_tokens;
    work->requests += share;
    work->audio_s += request->has_untimed_audio ? NAN : share * ns_to_s(request->audio_ns);
    if (is_ok || !isnan(input_tokens))
        work->input_tokens += share * input_tokens;
}

/* Most of a request's latency may be queueing, so its output shows best when it was served. */
static double share_in_window(const struct point_recording *point,
                              const struct request_record *request, bool overloaded) {
    int64_t latency_ns = request->done_ns - request->start_ns;
    if (request->events)
        return request->window_tokens / request->output_tokens;
    if (request->outcome != OUTCOME_OK)
        return 0;
    if (overloaded || !latency_ns || point->spec.rate_plan.count)
        return is_in_window(point, request->done_ns);
    return (double)overlap_ns(point, request->start_ns, request->done_ns) / (double)latency_ns;
}

/* Where nothing succeeded, nothing was measured: that is not a speed of zero. */
static struct work unknown_if_none(struct work work) {
    if (work.requests == 0 && work.output_tokens == 0)
        work.requests = work.input_tokens = work.output_tokens = NAN;
    return work;
}

struct work work_in_window_of(const struct point_recording *point, bool overloaded,
                              request_filter *counts, const void *context) {
    struct work work = {.seconds = ns_to_s(point->window_end_ns - point->window_start_ns)};
    FOR_EACH_REQUEST (request, point)
        if (!counts || counts(request, context))
            add_share(&work, point, request, share_in_window(point, request, overloaded));
    return work;
}

struct work work_in_window(const struct point_recording *point, bool overloaded) {
    return unknown_if_none(work_in_window_of(point, overloaded, NULL, NULL));
}

struct work work_in_all_stages(const struct point_recording *point) {
    struct work work = {0};
    int64_t first_ns = NEVER_NS;
    FOR_EACH_REQUEST (request, point) {
        first_ns = min_i64(first_ns, request->start_ns);
        add_share(&work, point, request, request->outcome == OUTCOME_OK || request->events);
    }
    work.seconds = point->requests.count ? ns_to_s(point->end_ns - first_ns) : 0;
    return unknown_if_none(work);
}

double peak_output_tokens_per_s(const struct point_recording *point) {
    const struct timeline *timeline = &point->timeline;
    if (!timeline->used || !point->window_start_ns)
        return NAN;
    int64_t width_ns = timeline->bucket_ns, span = (NS_PER_S + width_ns - 1) / width_ns;
    int64_t first = (point->window_start_ns - timeline->start_ns + width_ns - 1) / width_ns;
    int64_t end = min_i64((point->window_end_ns - timeline->start_ns) / width_ns, TIMELINE_BUCKETS);
    double peak = 0;
    for (int64_t from = max_i64(first, 0); from + span <= end; from++) {
        double tokens = 0;
        for (int64_t i = from; i < from + span; i++)
            tokens += timeline->tokens[i];
        peak = fmax(peak, tokens / ns_to_s(span * width_ns));
    }
    return peak;
}

struct concurrency concurrency_in_window(const struct point_recording *point) {
    double *starts = resize(NULL, point->requests.count, sizeof *starts);
    double *ends = resize(NULL, point->requests.count, sizeof *ends);
    size_t count = 0, peak = 0;
    double busy_ns = 0;
    FOR_EACH_REQUEST (request, point) {
        int64_t until_ns = request->outcome == OUTCOME_OK ? request->last_ns : request->done_ns;
        int64_t inside_ns = overlap_ns(point, request->sent_ns, until_ns);
        if (!request->sent_ns || !inside_ns)
            continue;
        busy_ns += (double)inside_ns;
        starts[count] = (double)max_i64(request->sent_ns - point->window_start_ns, 0);
        ends[count] = starts[count] + (double)inside_ns;
        count++;
    }
    stats_sort(starts, count);
    stats_sort(ends, count);
    for (size_t started = 0, ended = 0; started < count; started++) {
        while (ended < started && ends[ended] <= starts[started])
            ended++;
        peak = started + 1 - ended > peak ? started + 1 - ended : peak;
    }
    free(starts);
    free(ends);
    double mean = ratio(busy_ns, (double)(point->window_end_ns - point->window_start_ns));
    return (struct concurrency){mean, isnan(mean) ? NAN : (double)peak};
}

double idle_in_tails_s(const struct point_recording *point) {
    double idle_s = 0;
    FOR_EACH_REQUEST (request, point)
        if (request->outcome == OUTCOME_OK && !request->overlapped)
            idle_s += ns_to_s(overlap_ns(point, request->last_ns, request->done_ns));
    return idle_s;
}

struct arrival_rates arrival_rates_of(const struct point_recording *point) {
    struct arrival_rates rates = {0};
    int64_t first_ns = point->window_start_ns, last_ns = first_ns, succeeded = 0, begun = 0;
    FOR_EACH_REQUEST (request, point) {
        if (request->stage == STAGE_MEASURE) {
            rates.arrived++;
            begun += !request->session || request->session == request->id;
            last_ns = max_i64(last_ns, request->start_ns);
        }
    }

    FOR_EACH_REQUEST (request, point)
        succeeded += (request->outcome == OUTCOME_OK || request->outcome == OUTCOME_ABANDONED) &&
                     is_in_window(point, request->done_ns);
    rates.offered_per_s = ratio((double)(rates.arrived - 1), ns_to_s(last_ns - first_ns));
    rates.achieved_per_s = ratio((double)succeeded, ns_to_s(point->window_end_ns - first_ns));
    /* Few long sessions begin or end within a window, so their requests stand for them. */
    rates.offered_per_s /= fmax(point->spec.session_requests, 1);
    rates.achieved_per_s /= fmax(point->spec.session_requests, 1);
    /* In a rate plan they do not, since a session's requests fall in later segments. */
    if (point->spec.rate_plan.count)
        rates.offered_per_s =
            ratio((double)begun, ns_to_s(min_i64(rate_plan_duration_ns(&point->spec.rate_plan),
                                                 point->window_end_ns - first_ns)));
    return rates;
}
