#include "analysis/batching.h"

#include <stdlib.h>

#include "base/memory.h"

/* How many latencies an independent swing takes. A closed loop corrects itself within one, since
 * a slow spell also slows the sending. An open loop's queue remembers for several. */
static const double closed_loop_swing = 0.5, open_loop_swing = 4;

double request_cycle_s(const struct point_spec *spec, const struct request_record *request) {
    if (point_spec_has_sessions(spec) && spec->kind != LOAD_BATCH)
        return ns_to_s(request->cycle_ns);
    int64_t end_ns = request->overlapped ? request->last_ns : request->done_ns;
    return ns_to_s(max_i64(end_ns - request->start_ns, 0) + spec->think_ns);
}

void latency_sums_add(struct latency_sums *sums, double latency_s) {
    sums->count++;
    sums->sum_s += latency_s;
    sums->squares_s2 += latency_s * latency_s;
}

struct dependence dependence_of(const struct point_spec *spec, struct latency_sums cycles,
                                double span_s) {
    /* Weighted by itself, since long requests are in flight for more of the time. */
    double latency_s = ratio(cycles.squares_s2, cycles.sum_s);
    struct dependence dependence = {
        .independent_swings = INFINITY,
        .latency_spread = sqrt(fmax(latency_s * ratio(cycles.count, cycles.sum_s) - 1, 0)),
        .is_open_loop = load_is_open(spec->kind)};
    double swing = dependence.is_open_loop ? open_loop_swing : closed_loop_swing;
    /* A round's requests all share one fate. */
    if (spec->kind == LOAD_BATCH)
        dependence.independent_swings = cycles.count / spec->load - 1;
    else if ((dependence.is_open_loop || spec->load > 1) && latency_s > 0)
        dependence.independent_swings = span_s / (swing * latency_s);
    return dependence;
}

struct batching batching_of(const struct point_recording *point) {
    struct batching batching = {.point = point};
    struct latency_sums cycles = {0};
    double *starts_ns = resize(NULL, point->requests.count, sizeof *starts_ns);
    size_t count = 0;
    FOR_EACH_REQUEST (request, point) {
        if (request->stage != STAGE_MEASURE)
            continue;
        starts_ns[count++] = (double)(request->start_ns - point->start_ns);
        latency_sums_add(&cycles, request_cycle_s(&point->spec, request));
    }
    stats_sort(starts_ns, count);
    batching.requests = (int64_t)count;
    batching.count = count < MOST_BATCHES ? count : MOST_BATCHES;
    for (size_t i = 0; i < batching.count; i++)
        batching.starts_ns[i] = point->start_ns + llround(starts_ns[i * count / batching.count]);
    double span_ns =
        count > 1 ? (starts_ns[count - 1] - starts_ns[0]) * (double)count / (double)(count - 1) : 0;
    batching.starts_ns[batching.count] = batching.starts_ns[0] + llround(span_ns);
    batching.concurrency = fmax(1, fmin(ratio(cycles.sum_s, span_ns / 1e9), (double)count));
    batching.dependence = dependence_of(&point->spec, cycles, span_ns / 1e9);
    free(starts_ns);
    return batching;
}

size_t batching_find(const struct batching *batching, const struct request_record *request) {
    enum { SESSION_BATCHES = 61 }; /* a prime, since ids go in steps */
    if (batching->is_by_session)
        return (size_t)(request->session % SESSION_BATCHES);
    size_t batch = 0;
    for (size_t step = MOST_BATCHES / 2; step; step /= 2)
        if (batch + step < batching->count &&
            batching->starts_ns[batch + step] <= request->start_ns)
            batch += step;
    return batch;
}

/* A window may be far shorter than its sessions, and then shows only the few that it met. So its
 * requests are also batched by session, and each interval must hold both. False if that is not so.
 */
static bool regroup_by_session(const struct batching *batching, struct batching *by_session) {
    const struct point_spec *spec = &batching->point->spec;
    *by_session = *batching;
    by_session->is_by_session = true;
    by_session->dependence = (struct dependence){.independent_swings = INFINITY};
    return point_spec_has_sessions(spec) && spec->window == WINDOW_STEADY &&
           !batching->is_by_session;
}

static void widen(struct interval *interval, struct interval other) {
    interval->low = isnan(interval->low + other.low) ? NAN : fmin(interval->low, other.low);
    interval->high = isnan(interval->high + other.high) ? NAN : fmax(interval->high, other.high);
}

static struct stats widened(struct stats stats, struct stats other) {
    for (enum statistic statistic = 0; statistic < STAT_COUNT; statistic++)
        widen(&stats.intervals[statistic], other.intervals[statistic]);
    return stats;
}

/* How many independent values the requests are worth, going by how the batches' means vary. */
static double independent_count(double count, struct estimate mean, double variance) {
    double by_margin = ratio(NORMAL_POINT * NORMAL_POINT * variance, mean.margin * mean.margin);
    return isnan(by_margin) ? count : fmin(count, by_margin);
}

struct sample_values {
    double *values;
    uint8_t *batches;
    size_t count;
};

/* Woodruff's method: the share of values above the percentile is a mean like any other. */
static struct interval percentile_interval(const struct batching *batching,
                                           const struct sample_values *sample, const double *sorted,
                                           double quantile, double independent) {
    struct ratio_series above = {0};
    double count = (double)sample->count, value = stats_quantile(sorted, sample->count, quantile);
    for (size_t i = 0; i < sample->count; i++)
        ratio_series_add(&above, sample->batches[i], sample->values[i] > value, 1);
    struct estimate share = ratio_estimate(&above, batching->dependence);
    independent =
        fmin(independent, independent_count(count, share, share.value * (1 - share.value)));
    struct interval range = quantile_range(quantile, independent);
    double low_rank = floor(range.low * count) - 1, high_rank = ceil(range.high * count);
    return (struct interval){isnan(low_rank) ? NAN : sorted[(size_t)fmax(low_rank, 0)],
                             isnan(high_rank) ? NAN : sorted[(size_t)fmin(high_rank, count - 1)]};
}

struct stats batching_stats(const struct batching *batching, const struct figure_spec *figure) {
    size_t room = (size_t)batching->requests;
    struct sample_values sample = {resize(NULL, room, sizeof(double)), resize(NULL, room, 1), 0};
    struct ratio_series series = {0};
    FOR_EACH_REQUEST (request, batching->point) {
        double value = record_is_sampled(request) ? figure->of_request(request) : NAN;
        if (isnan(value))
            continue;
        size_t batch = batching_find(batching, request);
        ratio_series_add(&series, batch, value, 1);
        sample.values[sample.count] = value;
        sample.batches[sample.count++] = (uint8_t)batch;
    }
    double *sorted = resize(NULL, sample.count, sizeof *sorted);
    memcpy(sorted, sample.values, sample.count * sizeof *sorted);
    struct stats stats = stats_of(sorted, sample.count);
    struct estimate mean = ratio_estimate(&series, batching->dependence);
    stats.intervals[STAT_MEAN] = mean.interval;
    /* The rule of three: what n trials never met may still befall 3 in n. */
    double trials = (double)sample.count /
                    (figure->rare_delay == DELAYS_ALL_IN_FLIGHT ? batching->concurrency : 1);
    /* Sessions that arrive together keep coming back together, so a queue is rarer and longer. */
    if (batching->dependence.is_open_loop && point_spec_has_sessions(&batching->point->spec))
        trials = fmin(trials, batching->dependence.independent_swings);
    if (figure->rare_delay && isfinite(batching->dependence.independent_swings))
        stats.intervals[STAT_MEAN].high += ratio(3 * mean.value, trials);
    double independent =
        independent_count((double)sample.count, mean, stats.deviation * stats.deviation);
    for (enum statistic statistic = 0; sample.count && statistic < STAT_COUNT; statistic++)
        if (statistic_quantile(statistic) > 0)
            stats.intervals[statistic] = percentile_interval(
                batching, &sample, sorted, statistic_quantile(statistic), independent);
    free(sorted);
    free(sample.values);
    free(sample.batches);
    struct batching by_session;
    return regroup_by_session(batching, &by_session)
               ? widened(stats, batching_stats(&by_session, figure))
               : stats;
}

struct estimate
batching_ratio(const struct batching *batching,
               struct ratio_terms (*terms_of)(const struct request_record *request)) {
    struct ratio_series series = {0};
    FOR_EACH_REQUEST (request, batching->point) {
        struct ratio_terms terms = terms_of(request);
        if (record_is_sampled(request) && !isnan(terms.numerator + terms.denominator))
            ratio_series_add(&series, batching_find(batching, request), terms.numerator,
                             terms.denominator);
    }
    struct estimate estimate = ratio_estimate(&series, batching->dependence);
    struct batching by_session;
    if (regroup_by_session(batching, &by_session)) {
        struct estimate other = batching_ratio(&by_session, terms_of);
        widen(&estimate.interval, other.interval);
        estimate.margin =
            isnan(estimate.margin + other.margin) ? NAN : fmax(estimate.margin, other.margin);
    }
    return estimate;
}

struct stats batching_gap_stats(const struct batching *batching) {
    const struct histogram *gaps = &batching->point->itl;
    struct stats stats = stats_of_histogram_ms(gaps);
    if (!stats.count)
        return stats;
    struct ratio_series series = {0};
    FOR_EACH_REQUEST (request, batching->point)
        if (record_is_measured_ok(request) && request->events > 1)
            ratio_series_add(&series, batching_find(batching, request),
                             ns_to_ms(request->last_ns - request->first_ns), request->events - 1);
    struct estimate mean = ratio_estimate(&series, batching->dependence);
    stats.intervals[STAT_MEAN] = interval_rescaled(mean.interval, mean.value, stats.mean, 1);
    double load_margin = mean.margin / mean.value;
    if (batching->dependence.is_open_loop)
        load_margin += 2 / sqrt((double)batching->requests);
    /* The histogram keeps no times. Streams share the server's steps, so each step counts once, and
     * the whole distribution may also be off by as much as its mean. */
    for (enum statistic statistic = 0; statistic < STAT_COUNT; statistic++) {
        if (!(statistic_quantile(statistic) > 0))
            continue;
        struct interval range = quantile_range(statistic_quantile(statistic),
                                               (double)stats.count / batching->concurrency);
        /* Long gaps come with prefills, so their share also moves with the load. */
        double tail = 1 - statistic_quantile(statistic), shift = tail * fmin(load_margin, 1);
        range =
            (struct interval){range.low - shift, range.high + shift < 1 ? range.high + shift : NAN};
        double low_ms = !(range.low >= 0) ? NAN : histogram_quantile_ns(gaps, range.low) / 1e6;
        double high_ms = isnan(range.high) ? NAN : histogram_quantile_ns(gaps, range.high) / 1e6;
        stats.intervals[statistic] = (struct interval){low_ms * mean.interval.low / mean.value,
                                                       high_ms * mean.interval.high / mean.value};
    }
    struct batching by_session;
    return regroup_by_session(batching, &by_session)
               ? widened(stats, batching_gap_stats(&by_session))
               : stats;
}

/* The window's figure also has an error at its edges, which cut requests in two. Where the load is
 * steady the requests' own rate is free of that error, so the interval is placed around that rate,
 * and stretched to hold the window's. */
static struct interval rate_interval(const struct batching *batching,
                                     const struct ratio_series *series, double per_s,
                                     bool is_steady) {
    /* An open loop's arrivals do not depend on how the server fares. */
    struct dependence dependence = batching->dependence;
    if (dependence.is_open_loop)
        dependence = (struct dependence){.independent_swings = INFINITY};
    struct estimate estimate = ratio_estimate(series, dependence);
    if (!is_steady)
        return interval_rescaled(estimate.interval, estimate.value, per_s, 1);
    if (isnan(per_s) || isnan(estimate.margin))
        return NO_INTERVAL;
    if (batching->dependence.is_open_loop) {
        /* However long the window, the number in flight differs between its edges. */
        double edges = 2 * sqrt(batching->concurrency) / (double)batching->requests;
        estimate.interval = (struct interval){estimate.interval.low * fmax(1 - edges, 0),
                                              estimate.interval.high * (1 + edges)};
    }
    /* A segment may also work off the backlog of those before it, so its rate is not the offer. */
    if (batching->point->spec.segment)
        return interval_rescaled(estimate.interval, estimate.value, per_s, 1);
    return (struct interval){fmin(estimate.interval.low, per_s),
                             isnan(estimate.interval.high) ? NAN
                                                           : fmax(estimate.interval.high, per_s)};
}

struct work_intervals batching_work(const struct batching *batching, const struct work *work,
                                    bool overloaded, request_filter *counts, const void *context) {
    const struct point_spec *spec = &batching->point->spec;
    bool is_steady =
        spec->window == WINDOW_STEADY && !overloaded && batching->point->ending == ENDING_COMPLETE;
    /* A steady rate is known, so only what each request brings is uncertain. */
    bool goes_by_gaps = !batching->is_by_session && load_is_open(spec->kind) && !is_steady;
    struct ratio_series requests = {0}, inputs = {0}, outputs = {0}, audio = {0};
    FOR_EACH_REQUEST (request, batching->point) {
        if (request->stage != STAGE_MEASURE)
            continue;
        size_t batch = batching_find(batching, request);
        bool is_counted = request->outcome == OUTCOME_OK && (!counts || counts(request, context));
        /* By Little's law, a request takes its latency over the streams of a closed loop's time. */
        double seconds = load_is_open(spec->kind) ? 1 / point_spec_requests_per_s(spec)
                                                  : request_cycle_s(spec, request) / spec->load;
        ratio_series_add(&requests, batch, is_counted, seconds);
        bool is_abandoned = request->outcome == OUTCOME_ABANDONED && !counts;
        ratio_series_add(&inputs, batch,
                         is_abandoned ? abandoned_input_tokens(request)
                         : is_counted ? figure_of(FIGURE_INPUT_TOKENS, request)
                                      : 0,
                         seconds);
        ratio_series_add(
            &outputs, batch,
            is_counted || is_abandoned ? output_tokens_in(batching->point, request) : 0, seconds);
        ratio_series_add(&audio, batch, is_counted ? ns_to_s(request->audio_ns) : 0, seconds);
    }
    for (size_t i = 0; goes_by_gaps && i < batching->count; i++)
        requests.denominators[i] = inputs.denominators[i] = outputs.denominators[i] =
            audio.denominators[i] = ns_to_s(batching->starts_ns[i + 1] - batching->starts_ns[i]);
    struct work rates = work_per_s(work);
    struct work_intervals intervals = {
        rate_interval(batching, &requests, rates.requests, is_steady),
        rate_interval(batching, &inputs, rates.input_tokens, is_steady),
        rate_interval(batching, &outputs, rates.output_tokens, is_steady),
        rates.audio_s > 0 ? rate_interval(batching, &audio, rates.audio_s, is_steady)
                          : NO_INTERVAL};
    struct batching by_session;
    if (regroup_by_session(batching, &by_session)) {
        struct work_intervals other = batching_work(&by_session, work, overloaded, counts, context);
        widen(&intervals.requests, other.requests);
        widen(&intervals.input_tokens, other.input_tokens);
        widen(&intervals.output_tokens, other.output_tokens);
    }
    return intervals;
}

/* The request, had the server taken `factor` times as long over it. */
static struct request_record stretched(struct request_record request, double factor) {
    int64_t *moments[] = {&request.first_ns, &request.first_answer_ns, &request.last_ns};
    for (size_t i = 0; i < COUNT_OF(moments); i++)
        if (*moments[i])
            *moments[i] =
                request.start_ns + llround((double)(*moments[i] - request.start_ns) * factor);
    request.decode_ns = llround((double)request.decode_ns * factor);
    request.longest_gap_ns = llround((double)request.longest_gap_ns * factor);
    return request;
}

struct interval batching_share(const struct batching *batching, request_filter *counts,
                               const void *context) {
    const double near = 1.25;
    struct ratio_series series = {0};
    bool comes_near = false;
    double count = 0;
    FOR_EACH_REQUEST (request, batching->point) {
        if (request->stage != STAGE_MEASURE || request->is_picked)
            continue;
        count++;
        bool passes = counts(request, context);
        struct request_record worse_or_better = stretched(*request, passes ? near : 1 / near);
        comes_near |= counts(&worse_or_better, context) != passes;
        ratio_series_add(&series, batching_find(batching, request), passes, 1);
    }
    struct estimate share = ratio_estimate(&series, batching->dependence);
    if (share.margin > 0)
        count = independent_count(count, share, share.value * (1 - share.value));
    /* Near a limit, requests that are in flight together would cross it together. */
    else if (comes_near)
        count /= batching->concurrency;
    struct interval interval = share_interval(share.value, count);
    struct batching by_session;
    if (regroup_by_session(batching, &by_session))
        widen(&interval, batching_share(&by_session, counts, context));
    return interval;
}
