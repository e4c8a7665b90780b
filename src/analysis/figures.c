#include "analysis/figures.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/summary.h"
#include "base/memory.h"

/* Each defines a function for the row's member of the same name. */
#define OF_REQUEST(name, formula) \
    static double name(const struct request_record *request) { return formula; }
#define OF_GROUP(name, formula) \
    static double name(const struct group *group) { return formula; }
#define OF_POINT(name, formula) \
    static double name(const struct summary *point) { return formula; }

static double since_start_ms(const struct request_record *request, int64_t at_ns) {
    return at_ns ? ns_to_ms(at_ns - request->start_ns) : NAN;
}

static double known_count(int32_t count) { return count < 0 ? NAN : (double)count; }

static int64_t decode_ns(const struct request_record *request) {
    return request->decode_ns ? request->decode_ns : request->last_ns - request->first_ns;
}

OF_REQUEST(input_tokens, known_count(request->input_tokens))
OF_REQUEST(output_tokens, known_count(request->output_tokens))
OF_REQUEST(cached_tokens, known_count(request->cached_tokens))
OF_REQUEST(ttft_ms, since_start_ms(request, request->first_ns))
OF_REQUEST(tpot_ms, ratio(ns_to_ms(decode_ns(request)), request->decode_tokens))
OF_REQUEST(longest_gap_ms, request->events > 1 ? ns_to_ms(request->longest_gap_ns) : NAN)
OF_REQUEST(e2e_ms, since_start_ms(request, request->last_ns))
OF_REQUEST(e2e_per_token_ms, ratio(e2e_ms(request), record_tokens_per_choice(request)))
OF_REQUEST(tpot_bound_ms, ratio(e2e_ms(request), record_tokens_per_choice(request) - 1))
OF_REQUEST(first_answer_ms, since_start_ms(request, request->first_answer_ns))
/* A stream that was all reasoning never answered. */
OF_REQUEST(first_answer_bound_ms, request->first_ns ? INFINITY : e2e_ms(request))
OF_REQUEST(first_byte_ms, since_start_ms(request, request->first_byte_ns))
OF_REQUEST(send_lag_ms, since_start_ms(request, request->sent_ns))
OF_REQUEST(server_prefill_ms, request->timings.values[TIMING_PREFILL_MS])
OF_REQUEST(server_decode_ms, request->timings.values[TIMING_DECODE_MS])
OF_REQUEST(prompt_media_tokens, request->media_tokens > 0 ? (double)request->media_tokens : NAN)
OF_REQUEST(prompt_text_tokens, input_tokens(request) - prompt_media_tokens(request))
OF_REQUEST(upload_ms, request->upload_ns ? ns_to_ms(request->upload_ns) : NAN)
OF_REQUEST(ttft_after_upload_ms, ttft_ms(request) - send_lag_ms(request) - upload_ms(request))

static struct stats itl_ms(const struct batching *requests) {
    struct delivery delivery = delivery_of(requests->point);
    return delivery_is_buffered(&delivery) ? stats_of(NULL, 0) : batching_gap_stats(requests);
}

/* In every stage, since most connections are opened before the measured requests. */
static struct stats connect_ms(const struct batching *requests) {
    double *values = NULL;
    size_t count = 0;
    FOR_EACH_REQUEST (request, requests->point)
        if (request->connect_ns)
            APPEND(values, count) = ns_to_ms(request->connect_ns);
    struct stats stats = stats_of(values, count);
    free(values);
    return stats;
}

OF_GROUP(ok_count, (double)group->measured.ok)
OF_GROUP(failed_count, (double)group->measured.failed)
OF_GROUP(requests_per_s, work_per_s(&group->work).requests)
OF_GROUP(documents_per_s,
         group->measured.documents
             ? requests_per_s(group) * ratio((double)group->measured.documents, ok_count(group))
             : NAN)
OF_GROUP(json_checked, (double)(group->measured.json + group->measured.not_json))
OF_GROUP(json_share, ratio((double)group->measured.json, json_checked(group)))
OF_GROUP(input_tokens_per_s, work_per_s(&group->work).input_tokens)
OF_GROUP(output_tokens_per_s, work_per_s(&group->work).output_tokens)
OF_GROUP(cached_tokens_per_s, input_tokens_per_s(group) * group->cache.achieved)
OF_GROUP(computed_tokens_per_s, input_tokens_per_s(group) * (1 - group->cache.achieved))
OF_GROUP(agentx_interactivity, ratio(1e3, group->figures[FIGURE_E2E_PER_TOKEN].p90))
OF_GROUP(prefill_speed, ratio(1e3 * group->ttft_input_tokens, group->figures[FIGURE_TTFT].mean))
OF_GROUP(decode_speed, ratio(1e3, group->figures[FIGURE_TPOT].mean))
OF_GROUP(audio_s_per_s, group->work.audio_s > 0 ? work_per_s(&group->work).audio_s : NAN)
OF_GROUP(cache_allowed, group->cache.allowed)
OF_GROUP(cache_achieved, group->cache.achieved)

OF_POINT(tokens_per_event, point->delivery.tokens_per_event)
OF_POINT(peak_output, point->peak_output_tokens_per_s)
OF_POINT(mean_concurrency, point->concurrency.mean)
OF_POINT(peak_concurrency, point->concurrency.peak)
OF_POINT(mlperf_interactivity, point->tokens_per_e2e_s.value)
OF_POINT(sessions_per_hour, point->sessions.per_hour)
OF_POINT(session_time_s, point->sessions.mean_time_s)
OF_POINT(live_sessions, point->sessions.mean_live)
OF_POINT(sessions_started, point->sessions.started)
OF_POINT(sessions_finished, point->sessions.finished)
OF_POINT(sessions_failed, point->sessions.failed)
OF_POINT(cache_capacity, point->cache_fit.capacity_tokens)
OF_POINT(thrash_sessions, point->cache_fit.thrash_sessions)
OF_POINT(missed_tokens, point->cache_fit.missed_tokens)
OF_POINT(missed_share, point->cache_fit.missed_share_of_computed)
OF_POINT(missed_prefill_s, point->cache_fit.missed_prefill_s)
OF_POINT(attainment, slo_is_set(&point->goodput.slo) ? point->goodput.attainment : NAN)
OF_POINT(good_requests_per_s, work_per_s(&point->goodput.work).requests)
OF_POINT(good_tokens_per_s, work_per_s(&point->goodput.work).output_tokens)
OF_POINT(joules, point->energies[GPUS].joules)
OF_POINT(mean_w, energy_mean_w(&point->energies[GPUS]))
OF_POINT(joules_per_token, energy_per(&point->energies[GPUS], &point->whole.work).output_token)
/* A meter cannot tell one class's sessions from the rest of a mix. */
OF_POINT(joules_per_session,
         point->classes ? NAN : ratio(3600 * mean_w(point), sessions_per_hour(point)))
OF_POINT(cpu_joules_per_token, energy_per(&point->energies[CPUS], &point->whole.work).output_token)
OF_POINT(output_cost, ratio(point->cost * 1e6, point->whole.work.output_tokens))
OF_POINT(total_cost, ratio(point->cost * 1e6, work_total_tokens(&point->whole.work)))

#define INTERVAL(name, formula)                                              \
    static struct interval name(const struct summary *point, double value) { \
        (void)value;                                                         \
        return formula;                                                      \
    }

/* For a figure that is proportional to a statistic of another, or with a power of -1 to its
 * inverse. */
static struct interval following(const struct summary *point, double value, enum figure source,
                                 enum statistic statistic, int power) {
    return interval_rescaled(summary_interval(point, source, statistic),
                             summary_statistic(point, source, statistic), value, power);
}

/* With another error, which is independent. */
static struct interval widened(struct interval interval, double value, double margin) {
    return (struct interval){value - combined_error(value - interval.low, margin),
                             value + combined_error(interval.high - value, margin)};
}

static struct interval joules_per(const struct summary *point, double value, enum device_kind kind,
                                  enum figure work) {
    return widened(following(point, value, work, STAT_MEAN, -1), value,
                   value * point->power_margins[kind]);
}

/* Of the cached or the computed part of the input. */
static struct interval input_part(const struct summary *point, double value) {
    struct interval interval =
        widened(following(point, value, FIGURE_INPUT_TOKENS_PER_S, STAT_MEAN, 1), value,
                point->cached_share_margin * input_tokens_per_s(&point->whole));
    return (struct interval){interval.low < 0 ? 0 : interval.low, interval.high};
}

static struct interval within(double value, double share) {
    return (struct interval){value * (1 - share), value * (1 + share)};
}

/* In a mix, it is as unsure as the rate of the class that has the most documents. */
static struct interval documents_interval(const struct summary *point, double value) {
    const struct summary *source = point->classes ? point->classes : point;
    for (size_t i = 1; point->classes && i < point->spec.class_count; i++)
        if (point->classes[i].whole.measured.documents > source->whole.measured.documents)
            source = &point->classes[i];
    return following(source, value, FIGURE_REQUESTS_PER_S, STAT_MEAN, 1);
}

INTERVAL(requests_interval, point->rate_intervals.requests)
INTERVAL(json_interval,
         isnan(value) ? NO_INTERVAL : share_interval(value, json_checked(&point->whole)))
INTERVAL(input_interval, point->rate_intervals.input_tokens)
INTERVAL(output_interval, point->rate_intervals.output_tokens)
INTERVAL(attainment_interval, point->attainment_interval)
INTERVAL(good_requests_interval, point->goodput_intervals.requests)
INTERVAL(good_tokens_interval, point->goodput_intervals.output_tokens)
INTERVAL(audio_interval, point->rate_intervals.audio_s)
INTERVAL(inverse_ttft, following(point, value, FIGURE_TTFT, STAT_MEAN, -1))
INTERVAL(inverse_tpot, following(point, value, FIGURE_TPOT, STAT_MEAN, -1))
INTERVAL(inverse_output, following(point, value, FIGURE_OUTPUT_TOKENS_PER_S, STAT_MEAN, -1))
INTERVAL(like_output, following(point, value, FIGURE_OUTPUT_TOKENS_PER_S, STAT_MEAN, 1))
INTERVAL(like_e2e, following(point, value, FIGURE_E2E, STAT_MEAN, 1))
INTERVAL(e2e_p50_interval, summary_interval(point, FIGURE_E2E, STAT_P50))
INTERVAL(e2e_p99_interval, summary_interval(point, FIGURE_E2E, STAT_P99))
INTERVAL(power_interval, within(value, point->power_margins[GPUS]))
INTERVAL(gpu_joules_interval, joules_per(point, value, GPUS, FIGURE_OUTPUT_TOKENS_PER_S))
INTERVAL(cpu_joules_interval, joules_per(point, value, CPUS, FIGURE_OUTPUT_TOKENS_PER_S))
INTERVAL(session_joules_interval, joules_per(point, value, GPUS, FIGURE_SESSIONS_PER_HOUR))
INTERVAL(agentx_interval, following(point, value, FIGURE_E2E_PER_TOKEN, STAT_P90, -1))
INTERVAL(mlperf_interval, point->tokens_per_e2e_s.interval)
INTERVAL(sessions_interval, point->sessions.per_hour_interval)
INTERVAL(session_time_interval, point->sessions.mean_time_interval)
INTERVAL(capacity_interval, point->cache_fit.capacity_interval)

/* Megatron's client times each round of a batch from outside, and takes percentiles by rank. */
#define OF_BATCH(name, formula) OF_POINT(name, summary_is_plain_batch(point) ? (formula) : NAN)
OF_BATCH(megatron_throughput, 1e3 * point->spec.load *
                                  point->whole.figures[FIGURE_OUTPUT_TOKENS].mean /
                                  point->rounds.duration_ms.mean)
OF_BATCH(megatron_mean_ms, point->whole.figures[FIGURE_E2E].mean)
OF_BATCH(megatron_p50_ms, point->whole.figures[FIGURE_E2E].ranked_p50)
OF_BATCH(megatron_p99_ms, point->whole.figures[FIGURE_E2E].ranked_p99)
OF_BATCH(megatron_tpot_ms,
         point->rounds.duration_ms.mean / point->whole.figures[FIGURE_OUTPUT_TOKENS].mean)

enum {
    MEAN = 1 << STAT_MEAN,
    P50 = 1 << STAT_P50,
    P99 = 1 << STAT_P99,
    PERCENTILES = P50 | 1 << STAT_P90 | 1 << STAT_P95 | P99,
    SPREAD = MEAN | PERCENTILES | 1 << STAT_MAX,
    YES = MEAN, /* for one number, and where a view takes the whole distribution */
};

/* clang-format off */
/* What TTFT, TPOT and E2E have in common. */
#define MAIN_LATENCY [IN_GATE] = MEAN | PERCENTILES, [IN_CSV] = SPREAD, [IN_MAIN_TABLE] = P50 | P99, \
                     [IN_REPLICA_JSON] = YES, [IN_PAGE] = MEAN | P50 | P99, [IN_CHARTS] = YES
#define BY_MEGATRON_IN(name) .shown = {[IN_GATE] = YES}, \
                             .gate = {name, .by_default = YES, .is_megatrons = true}

/* Each row opens with its key, label, unit and definition. */
const struct figure_spec figure_specs[FIGURE_COUNT] = {
    [FIGURE_INPUT_TOKENS] = {"input_tokens", "In", "tokens", "A prompt's tokens.",
        .of_request = input_tokens, .heading = {"input", "tokens"}, .format = AS_COUNT,
        .shown = {[IN_CSV] = MEAN, [IN_MAIN_TABLE] = MEAN, [IN_TURNS] = MEAN, [IN_UNCACHED] = MEAN}},
    [FIGURE_OUTPUT_TOKENS] = {"output_tokens", "Out", "tokens", "A reply's tokens.",
        .of_request = output_tokens, .heading = {"output", "tokens"}, .format = AS_COUNT,
        .shown = {[IN_CSV] = MEAN, [IN_MAIN_TABLE] = MEAN}},
    [FIGURE_CACHED_TOKENS] = {"cached_tokens", "Cached", "tokens",
        "A prompt's tokens that the server says it found in its cache.", .of_request = cached_tokens},
    [FIGURE_OK] = {"requests.ok", "OK", "requests", "Measured requests that succeeded.",
        .of_group = ok_count, .heading = {"", "ok"}, .format = AS_COUNT,
        .shown = {[IN_CSV] = YES, [IN_MAIN_TABLE] = YES, [IN_REPLICA_TABLE] = YES, [IN_REPLICA_JSON] = YES}},
    [FIGURE_FAILED] = {"requests.failed", "Failed", "requests", "Measured requests that failed.",
        .of_group = failed_count, .heading = {"", "fail"}, .format = AS_COUNT,
        .shown = {[IN_CSV] = YES, [IN_MAIN_TABLE] = YES, [IN_REPLICA_TABLE] = YES, [IN_REPLICA_JSON] = YES}},

    [FIGURE_REQUESTS_PER_S] = {"requests_per_s", "Requests", "req/s",
        "Each request counts by the share of its output that arrived inside the window.",
        .of_group = requests_per_s, .interval = requests_interval, .heading = {"", "req/s"}, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_GATE] = YES, [IN_CSV] = YES, [IN_MAIN_TABLE] = YES, [IN_REPLICA_JSON] = YES},
        .gate = {.group = "throughput"}},
    [FIGURE_DOCUMENTS_PER_S] = {"documents_per_s", "Documents", "docs/s",
        "Of rerank: the requests per second, times the documents that each had scored.",
        .of_group = documents_per_s, .interval = documents_interval, .heading = {"", "docs/s"}, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_GATE] = YES, [IN_CSV_END] = YES, [IN_MAIN_TABLE] = YES, [IN_PAGE] = YES},
        .gate = {"throughput", .by_default = YES, .is_special = true}},
    [FIGURE_INPUT_TOKENS_PER_S] = {"input_tokens_per_s", "Input", "tok/s",
        "Each prompt counts by the share of its request's output that arrived inside the window.",
        .of_group = input_tokens_per_s, .interval = input_interval, .heading = {"input", "tok/s"}, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_GATE] = YES, [IN_CSV] = YES, [IN_MAIN_TABLE] = YES, [IN_REPLICA_JSON] = YES},
        .gate = {.group = "throughput"}},
    [FIGURE_OUTPUT_TOKENS_PER_S] = {"output_tokens_per_s", "Output", "tok/s",
        "Tokens that arrived inside the window, from any request that did not fail, over its length.",
        .of_group = output_tokens_per_s, .interval = output_interval, .heading = {"output", "tok/s"}, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_GATE] = YES, [IN_CSV] = YES, [IN_MAIN_TABLE] = YES,
                  [IN_REPLICA_TABLE] = YES, [IN_REPLICA_JSON] = YES},
        .gate = {"throughput", .by_default = YES}},
    [FIGURE_CACHED_TOKENS_PER_S] = {"cached_input_tokens_per_s", "Cached input", "tok/s",
        "The part of the input throughput that the server says its cache served.",
        .of_group = cached_tokens_per_s, .interval = input_part, .heading = {"cached", "tok/s"}, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_CSV] = YES, [IN_CACHE_TABLE] = YES}},
    [FIGURE_COMPUTED_TOKENS_PER_S] = {"computed_input_tokens_per_s", "Computed input", "tok/s",
        "The rest of the input throughput, which the server had to prefill.",
        .of_group = computed_tokens_per_s, .interval = input_part, .heading = {"computed", "tok/s"}, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_CSV] = YES, [IN_CACHE_TABLE] = YES}},

    [FIGURE_TTFT] = {"ttft_ms", "TTFT", "ms",
        "From a request's start to its first output, queueing included. At a rate, a request starts "
        "when it is due.",
        .title = "Time to first token (TTFT)", .of_request = ttft_ms, .rare_delay = DELAYS_ONE_REQUEST,
        .shown = {MAIN_LATENCY, [IN_TURNS] = P50 | P99, [IN_UNCACHED] = MEAN | P50 | P99, [IN_REPLICA_TABLE] = P50 | P99},
        .gate = {"ttft", .by_default = MEAN | P50 | P99, .floor = 1},
        .slo = {"ttft", .needs_streaming = true, .bound = e2e_ms}},
    [FIGURE_TPOT] = {"tpot_ms", "TPOT", "ms",
        "From a request's first output to its last, over the tokens that came after the first output.",
        .title = "Time per output token (TPOT)", .of_request = tpot_ms,
        .shown = {MAIN_LATENCY, [IN_TURNS] = P50, [IN_REPLICA_TABLE] = P50},
        .gate = {"tpot", .by_default = MEAN | P50 | P99, .floor = 0.2},
        .slo = {"tpot", .needs_streaming = true, .bound = tpot_bound_ms}},
    [FIGURE_ITL] = {"itl_ms", "ITL", "ms",
        "Each gap between two outputs. Under speculative decoding, a gap covers several tokens.",
        .of_recording = itl_ms, .gate = {"itl", .floor = 0.2},
        .shown = {[IN_GATE] = MEAN | P50 | P99, [IN_CSV] = SPREAD, [IN_MAIN_TABLE] = P99, [IN_CHARTS] = YES}},
    [FIGURE_LONGEST_GAP] = {"longest_gap_ms", "Longest gap", "ms",
        "A request's longest gap between two outputs.", .title = "Longest gap in a reply",
        .of_request = longest_gap_ms, .rare_delay = DELAYS_ALL_IN_FLIGHT, .slo = {"gap", "itl", .needs_streaming = true}},
    [FIGURE_E2E] = {"e2e_ms", "E2E", "ms", "From a request's start to its last output.",
        .title = "End-to-end latency (E2E)", .of_request = e2e_ms,
        .shown = {MAIN_LATENCY, [IN_TURNS] = P50, [IN_REPLICA_TABLE] = P50},
        .gate = {"e2e", .by_default = MEAN | P50 | P99, .floor = 1},
        .slo = {"e2e", "e2el", .needs_streaming = false}},
    [FIGURE_E2E_PER_TOKEN] = {"e2e_per_token_ms", "E2E per token", "ms",
        "A request's E2E over its output tokens.", .of_request = e2e_per_token_ms},
    [FIGURE_FIRST_ANSWER] = {"first_answer_ms", "First answer", "ms",
        "From a request's start to its first output that is not reasoning.", .of_request = first_answer_ms, .rare_delay = DELAYS_ONE_REQUEST,
        .slo = {"first_answer", "first-answer", .needs_streaming = true, .bound = first_answer_bound_ms}},
    [FIGURE_FIRST_BYTE] = {"first_byte_ms", "First byte", "ms",
        "From a request's start to the first byte of its reply.", .of_request = first_byte_ms, .rare_delay = DELAYS_ONE_REQUEST},
    [FIGURE_SEND_LAG] = {"send_lag_ms", "Send lag", "ms",
        "From a request's start until it was written. Above 0 only at a rate, or after a resend.",
        .of_request = send_lag_ms},
    [FIGURE_SERVER_PREFILL] = {"server_prefill_ms", "Server's prefill", "ms",
        "The prefill time that the server gives in its reply.", .of_request = server_prefill_ms},
    [FIGURE_SERVER_DECODE] = {"server_decode_ms", "Server's decode", "ms",
        "The decode time that the server gives in its reply.", .of_request = server_decode_ms},
    [FIGURE_TOKENS_PER_EVENT] = {"tokens_per_event", "Tokens per event", "tokens",
        "The tokens that one gap of ITL covers, on average.", .of_point = tokens_per_event},
    [FIGURE_CONNECT] = {"connect_ms", "Connect", "ms",
        "Opening a connection, with any tunnel and TLS, in any stage.", .of_recording = connect_ms},

    [FIGURE_PEAK_OUTPUT_TOKENS_PER_S] = {"peak_output_tokens_per_s", "Peak output", "tok/s",
        "The busiest second of the window.", .of_point = peak_output, .direction = HIGHER_IS_BETTER},
    [FIGURE_MEAN_CONCURRENCY] = {"mean_concurrency", "In flight", "requests",
        "Requests that have been sent and have not yet given their last output, on average.",
        .of_point = mean_concurrency},
    [FIGURE_PEAK_CONCURRENCY] = {"peak_concurrency", "Most in flight", "requests",
        "The most requests that were in flight at once.", .of_point = peak_concurrency},
    [FIGURE_PREFILL_SPEED] = {"split.prefill_tokens_per_s", "Prefill", "tok/s",
        "The mean input over the mean TTFT, so it includes queueing.", .of_group = prefill_speed, .interval = inverse_ttft,
        .heading = {"prefill", "tok/s"}, .direction = HIGHER_IS_BETTER, .shown = {[IN_SPLIT_TABLE] = YES}},
    [FIGURE_DECODE_SPEED] = {"split.decode_tokens_per_s", "Speed per user", "tok/s",
        "One over the mean TPOT. It leaves out the wait for the first token.", .of_group = decode_speed, .interval = inverse_tpot,
        .heading = {"decode", "tok/s"}, .direction = HIGHER_IS_BETTER, .shown = {[IN_SPLIT_TABLE] = YES}},
    [FIGURE_AGENTX_INTERACTIVITY] = {"interactivity.agentx_tokens_per_s", "Interactivity, AgentX", "tok/s",
        "One over the p90 of E2E per output token: nine requests in ten were faster, waiting included.",
        .of_group = agentx_interactivity, .interval = agentx_interval, .heading = {"AgentX", "tok/s"}, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_GATE] = YES, [IN_CSV] = YES, [IN_SPLIT_TABLE] = YES}, .gate = {.group = "interactivity"}},
    [FIGURE_MLPERF_INTERACTIVITY] = {"interactivity.mlperf_tokens_per_s", "Interactivity, MLPerf", "tok/s",
        "All output tokens over the sum of the requests' E2E.",
        .of_point = mlperf_interactivity, .interval = mlperf_interval, .heading = {"MLPerf", "tok/s"}, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_GATE] = YES, [IN_CSV] = YES, [IN_SPLIT_TABLE] = YES}, .gate = {.group = "interactivity"}},

    [FIGURE_SESSIONS_PER_HOUR] = {"sessions.finished_per_hour", "Sessions finished", "per hour",
        "Sessions that ended with no failure. In a steady window where none fails, it is the rate of "
        "requests over a session's mean number of them.",
        .of_point = sessions_per_hour, .interval = sessions_interval, .heading = {"sessions", "per hour"}, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_GATE] = YES, [IN_CSV] = YES, [IN_SESSION_TABLE] = YES, [IN_PAGE] = YES},
        .gate = {"sessions", "sessions_per_hour", .by_default = YES}},
    [FIGURE_SESSION_TIME] = {"sessions.mean_time_s", "Time per session", "s",
        "From a session's start to its end, pauses included. Unless the window holds whole sessions, it "
        "is a session's mean number of requests times the mean time that each adds.",
        .of_point = session_time_s, .interval = session_time_interval, .heading = {"mean", "time, s"},
        .shown = {[IN_GATE] = YES, [IN_CSV] = YES, [IN_SESSION_TABLE] = YES, [IN_PAGE] = YES},
        .gate = {"sessions", "session_time_s", .by_default = YES, .floor = 0.001}},
    [FIGURE_LIVE_SESSIONS] = {"sessions.mean_live", "Live", "sessions",
        "Sessions that have started and not ended, on average.", .of_point = live_sessions,
        .heading = {"mean", "live"}, .shown = {[IN_CSV] = YES, [IN_SESSION_TABLE] = YES}},
    [FIGURE_SESSIONS_STARTED] = {"sessions.started", "Started", "sessions",
        "Sessions whose first request started inside the window.", .of_point = sessions_started,
        .heading = {"", "started"}, .format = AS_COUNT, .shown = {[IN_CSV] = YES, [IN_SESSION_TABLE] = YES}},
    [FIGURE_SESSIONS_FINISHED] = {"sessions.finished", "Finished", "sessions",
        "Sessions that ended inside the window with no failure.", .of_point = sessions_finished,
        .heading = {"", "finished"}, .format = AS_COUNT, .shown = {[IN_CSV] = YES, [IN_SESSION_TABLE] = YES}},
    [FIGURE_SESSIONS_FAILED] = {"sessions.failed", "Failed", "sessions",
        "Sessions that a failure inside the window ended.", .of_point = sessions_failed,
        .heading = {"", "failed"}, .format = AS_COUNT, .shown = {[IN_CSV] = YES, [IN_SESSION_TABLE] = YES}},

    [FIGURE_TEXT_TOKENS] = {"media.text_tokens", "Text", "tokens",
        "The tokens of a prompt with synthetic media that are text, the chat template included.",
        .of_request = prompt_text_tokens, .heading = {"text", "tokens"}, .format = AS_COUNT,
        .shown = {[IN_CSV] = MEAN, [IN_MEDIA_TABLE] = MEAN}},
    [FIGURE_MEDIA_TOKENS] = {"media.media_tokens", "Media", "tokens",
        "The rest of that prompt's tokens, which its images and audio add.",
        .of_request = prompt_media_tokens, .heading = {"media", "tokens"}, .format = AS_COUNT,
        .shown = {[IN_CSV] = MEAN, [IN_MEDIA_TABLE] = MEAN}},
    [FIGURE_UPLOAD] = {"media.upload_ms", "Upload", "ms",
        "With media: from a request's first write until its last byte left llmdyno's machine.",
        .of_request = upload_ms, .rare_delay = DELAYS_ONE_REQUEST, .shown = {[IN_CSV] = MEAN, [IN_MEDIA_TABLE] = MEAN | P99}},
    [FIGURE_TTFT_AFTER_UPLOAD] = {"media.ttft_after_upload_ms", "After upload", "ms",
        "From the end of the upload to the first output.", .of_request = ttft_after_upload_ms,
        .rare_delay = DELAYS_ONE_REQUEST, .shown = {[IN_CSV] = MEAN, [IN_MEDIA_TABLE] = MEAN | P99}},
    [FIGURE_AUDIO_S_PER_S] = {"media.audio_s_per_s", "Audio", "s/s",
        "Seconds of audio per second, or RTFx. Each clip counts as its request does.",
        .of_group = audio_s_per_s, .interval = audio_interval, .heading = {"audio", "s/s"}, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_GATE] = YES, [IN_CSV] = YES, [IN_MEDIA_TABLE] = YES}, .gate = {"throughput", .by_default = YES, .is_special = true}},

    [FIGURE_JSON_SHARE] = {"json_share", "Valid JSON", "%",
        "With a schema: the share of the successful replies whose text parses as JSON.",
        .of_group = json_share, .interval = json_interval, .heading = {"JSON", "%"}, .format = AS_PERCENT, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_GATE] = YES, [IN_CSV_END] = YES, [IN_MAIN_TABLE] = YES, [IN_PAGE] = YES},
        .gate = {"json", .by_default = YES, .is_special = true}},
    [FIGURE_ATTAINMENT] = {"slo.attainment", "SLO met", "%",
        "The share of the measured requests that succeeded within every limit of the SLO.",
        .of_point = attainment, .interval = attainment_interval, .format = AS_PERCENT, .direction = HIGHER_IS_BETTER, .shown = {[IN_CSV] = YES}},
    [FIGURE_GOOD_REQUESTS_PER_S] = {"slo.good_requests_per_s", "Goodput", "req/s",
        "The throughput of requests that succeeded within every limit of the SLO.",
        .of_point = good_requests_per_s, .interval = good_requests_interval, .heading = {"good", "req/s"}, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_GATE] = YES, [IN_CSV] = YES, [IN_SLO_TABLE] = YES},
        .gate = {.group = "goodput"}},
    [FIGURE_GOOD_OUTPUT_TOKENS_PER_S] = {"slo.good_output_tokens_per_s", "Goodput", "tok/s",
        "The output throughput of requests that succeeded within every limit of the SLO.",
        .of_point = good_tokens_per_s, .interval = good_tokens_interval, .heading = {"good", "tok/s"}, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_CSV] = YES, [IN_SLO_TABLE] = YES}},
    [FIGURE_CACHE_ALLOWED] = {"cache.allowed_share", "Cache hits allowed", "% of prompt tokens",
        "The share of the prompt tokens that an endless cache could have served.", .of_group = cache_allowed,
        .heading = {"cache allowed", "%"}, .format = AS_PERCENT, .shown = {[IN_CSV] = YES, [IN_TURNS] = YES}},
    [FIGURE_CACHE_ACHIEVED] = {"cache.achieved_share", "Cache hits achieved", "% of prompt tokens",
        "The share of the prompt tokens that the server says its cache served.", .of_group = cache_achieved,
        .heading = {"achieved", "%"}, .format = AS_PERCENT, .direction = HIGHER_IS_BETTER,
        .shown = {[IN_CSV] = YES, [IN_TURNS] = YES}},
    [FIGURE_CACHE_CAPACITY] = {"cache.capacity_tokens", "Cache size", "tokens",
        "The distinct tokens that one replica's prefix cache holds, going by which requests missed it.",
        .of_point = cache_capacity, .interval = capacity_interval, .heading = {"size", "tokens"}, .format = AS_COUNT,
        .direction = HIGHER_IS_BETTER, .shown = {[IN_CSV] = YES, [IN_CACHE_TABLE] = YES}},
    [FIGURE_THRASH_SESSIONS] = {"cache.thrash_sessions", "Thrashes at", "live sessions",
        "The live sessions at which half of the turns would miss a cache of that size.", .of_point = thrash_sessions,
        .heading = {"thrashes at", "sessions"}, .direction = HIGHER_IS_BETTER, .shown = {[IN_CSV] = YES, [IN_CACHE_TABLE] = YES}},
    [FIGURE_MISSED_TOKENS] = {"cache.missed_tokens", "Missed", "tokens",
        "Prompt tokens that the server had computed before, and computed again.", .of_point = missed_tokens,
        .heading = {"missed", "tokens"}, .format = AS_COUNT, .shown = {[IN_CSV] = YES, [IN_CACHE_TABLE] = YES}},
    [FIGURE_MISSED_SHARE] = {"cache.missed_share_of_computed", "Missed", "% of prefill",
        "Their share of all the prompt tokens that it computed.", .of_point = missed_share,
        .heading = {"% of", "prefill"}, .format = AS_PERCENT, .shown = {[IN_CSV] = YES, [IN_CACHE_TABLE] = YES}},
    [FIGURE_MISSED_PREFILL] = {"cache.missed_prefill_s", "Lost to misses", "s",
        "The TTFT that they added in all, going by the slope of TTFT against uncached tokens.",
        .of_point = missed_prefill_s, .heading = {"TTFT", "lost, s"}, .shown = {[IN_CSV] = YES, [IN_CACHE_TABLE] = YES}},

    [FIGURE_JOULES] = {"energy.joules", "Energy", "J",
        "The energy of the charged GPUs over the window, idle power included.",
        .of_point = joules, .interval = power_interval, .shown = {[IN_CSV] = YES}},
    [FIGURE_MEAN_POWER] = {"energy.mean_w", "Power", "W", "The GPUs' energy over the window's length.",
        .of_point = mean_w, .interval = power_interval, .shown = {[IN_CSV] = YES}},
    [FIGURE_JOULES_PER_TOKEN] = {"energy.joules_per_output_token", "GPU energy", "J/token",
        "The GPUs' energy over the window's output tokens.", .of_point = joules_per_token, .interval = gpu_joules_interval,
        .heading = {"", "J/token"}, .shown = {[IN_GATE] = YES, [IN_CSV] = YES},
        .gate = {"energy", .by_default = YES}},
    [FIGURE_JOULES_PER_SESSION] = {"sessions.joules_per_session", "GPU energy", "J/session",
        "The GPUs' mean power over the rate of finished sessions.", .of_point = joules_per_session,
        .interval = session_joules_interval, .heading = {"GPU", "J/session"},
        .shown = {[IN_GATE] = YES, [IN_CSV] = YES, [IN_SESSION_TABLE] = YES}, .gate = {.group = "energy"}},
    [FIGURE_CPU_JOULES_PER_TOKEN] = {"cpu_energy.joules_per_output_token", "CPU energy", "J/token",
        "The CPUs' energy over the window's output tokens.", .of_point = cpu_joules_per_token, .interval = cpu_joules_interval,
        .shown = {[IN_GATE] = YES}, .gate = {"energy", "cpu_joules_per_output_token", .by_default = YES}},
    [FIGURE_OUTPUT_COST] = {"cost.per_million_output_tokens", "Cost of a million", "output tokens",
        "The price of the window's GPU time, per million output tokens.", .of_point = output_cost, .interval = inverse_output,
        .heading = {"output", "only"}, .shown = {[IN_CSV] = YES, [IN_COST_TABLE] = YES}},
    [FIGURE_TOTAL_COST] = {"cost.per_million_total_tokens", "Cost of a million", "input and output tokens",
        "The price of the window's GPU time, per million tokens of either kind.", .of_point = total_cost, .interval = inverse_output,
        .heading = {"input and", "output"}, .shown = {[IN_COST_TABLE] = YES}},

    [FIGURE_MEGATRON_THROUGHPUT] = {"megatron.throughput_tok_per_sec", "Megatron's throughput", "tok/s",
        "A batch's output tokens over the mean time of a round.",
        .of_point = megatron_throughput, .interval = like_output, .direction = HIGHER_IS_BETTER, BY_MEGATRON_IN("throughput")},
    [FIGURE_MEGATRON_MEAN_LATENCY] = {"megatron.avg_latency_ms", "Megatron's mean latency", "ms",
        "The mean E2E of a batch.", .of_point = megatron_mean_ms, .interval = like_e2e, BY_MEGATRON_IN("e2e")},
    [FIGURE_MEGATRON_P50_LATENCY] = {"megatron.p50_latency_ms", "Megatron's p50 latency", "ms",
        "The median E2E of a batch, by rank.", .of_point = megatron_p50_ms, .interval = e2e_p50_interval, BY_MEGATRON_IN("e2e")},
    [FIGURE_MEGATRON_P99_LATENCY] = {"megatron.p99_latency_ms", "Megatron's p99 latency", "ms",
        "The p99 E2E of a batch, by rank.", .of_point = megatron_p99_ms, .interval = e2e_p99_interval, BY_MEGATRON_IN("e2e")},
    [FIGURE_MEGATRON_TPOT] = {"megatron.tpot_ms_per_tok", "Megatron's TPOT", "ms",
        "The mean time of a round, prefill included, over one request's output tokens.",
        .of_point = megatron_tpot_ms, .interval = like_e2e, BY_MEGATRON_IN("tpot")},
};

/* Saved files keep the order that they have always had, so that they can be compared line by line. */
#define FIRST(...) (const enum figure[]){__VA_ARGS__, FIGURE_COUNT}
const enum figure *const figures_first_in[VIEW_COUNT] = {
    [IN_JSON] = FIRST(FIGURE_REQUESTS_PER_S, FIGURE_INPUT_TOKENS_PER_S, FIGURE_OUTPUT_TOKENS_PER_S,
        FIGURE_TTFT, FIGURE_TPOT, FIGURE_E2E, FIGURE_FIRST_ANSWER, FIGURE_FIRST_BYTE,
        FIGURE_LONGEST_GAP, FIGURE_SEND_LAG, FIGURE_SERVER_PREFILL, FIGURE_SERVER_DECODE),
    [IN_REPLICA_JSON] = FIRST(FIGURE_OK, FIGURE_FAILED, FIGURE_TTFT, FIGURE_TPOT, FIGURE_E2E),
    [IN_CSV] = FIRST(FIGURE_OK, FIGURE_FAILED, FIGURE_INPUT_TOKENS, FIGURE_OUTPUT_TOKENS,
        FIGURE_REQUESTS_PER_S, FIGURE_INPUT_TOKENS_PER_S, FIGURE_OUTPUT_TOKENS_PER_S, FIGURE_TTFT,
        FIGURE_TPOT, FIGURE_ITL, FIGURE_E2E, FIGURE_ATTAINMENT, FIGURE_GOOD_REQUESTS_PER_S,
        FIGURE_GOOD_OUTPUT_TOKENS_PER_S, FIGURE_CACHE_ALLOWED, FIGURE_CACHE_ACHIEVED, FIGURE_JOULES,
        FIGURE_MEAN_POWER, FIGURE_JOULES_PER_TOKEN, FIGURE_OUTPUT_COST),
    [IN_GATE] = FIRST(FIGURE_OUTPUT_TOKENS_PER_S, FIGURE_INPUT_TOKENS_PER_S, FIGURE_REQUESTS_PER_S,
        FIGURE_GOOD_REQUESTS_PER_S, FIGURE_E2E),
};
/* clang-format on */
