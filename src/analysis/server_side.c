#include "analysis/server_side.h"

#include <math.h>

#include "analysis/figures.h"
#include "analysis/stats.h"
#include "analysis/throughput.h"

static const double most_held_back_share = 0.05;

const char *server_time_name(enum server_time time) {
    static const char *const names[SERVER_TIMES] = {"e2e_ms",     "ttft_ms",   "queue_ms",
                                                    "prefill_ms", "decode_ms", "itl_ms"};
    return names[time];
}

/* Where tokens were held back, the server made its first this long before the first that we saw. */
static double held_back_ms(const struct request_record *request) {
    double held = request->hidden_tokens + fmax(request->first_event_tokens - 1, 0);
    /* With no TPOT to go by, it may have been at any time. */
    return held > 0 ? fmin(held * figure_of(FIGURE_TPOT, request),
                           ns_to_ms(request->first_ns - request->sent_ns))
                    : 0;
}

struct wire_side wire_side_of(const struct point_recording *point) {
    struct wire_side wire = {0};
    double streamed = 0;
    FOR_EACH_REQUEST (request, point) {
        bool ok = request->outcome == OUTCOME_OK;
        wire.abandoned += request->outcome == OUTCOME_ABANDONED;
        wire.failed_or_cancelled += !ok && request->outcome != OUTCOME_ABANDONED;
        /* A request that was cut short may have had all that it asked for, where that is known. */
        bool is_counted = ok && !request->estimated;
        wire.most_input_tokens +=
            request->input_tokens < 0 && (ok || request->asked_input_tokens < 0)
                ? NAN
                : fmax(request->input_tokens, request->asked_input_tokens) *
                      record_choices(request);
        double bound = request->asked_output_tokens < 0
                           ? NAN
                           : fmax(request->output_tokens, request->asked_output_tokens);
        wire.most_output_tokens += is_counted ? fmax(request->output_tokens, 0) : bound;
        if (!ok)
            continue;
        wire.requests++;
        wire.input_tokens += fmax(request->input_tokens, 0);
        wire.output_tokens += fmax(request->output_tokens, 0);
        wire.e2e_ms += ns_to_ms(request->last_ns - request->sent_ns);
        streamed += request->first_ns != 0;
        wire.seen_ttft_ms += ns_to_ms(request->first_ns - request->sent_ns);
        wire.held_back_ms += held_back_ms(request);
    }
    wire.e2e_ms = ratio(wire.e2e_ms, wire.requests);
    wire.seen_ttft_ms = streamed == wire.requests ? ratio(wire.seen_ttft_ms, streamed) : NAN;
    wire.held_back_ms = ratio(wire.held_back_ms, wire.requests);
    wire.ttft_ms =
        wire.held_back_ms <= most_held_back_share * wire.seen_ttft_ms ? wire.seen_ttft_ms : NAN;
    return wire;
}

/* A labelled series may appear only once it has something to count. */
static double change_in(const struct scrapes *scrapes, enum metric metric) {
    if (!scrapes->has_before || !scrapes->has_after)
        return NAN;
    return scrapes->items[scrapes->count - 1].values[metric] -
           fmax(scrapes->items[0].values[metric], 0);
}

/* llama.cpp writes six digits, so a counter in the millions moves in steps. */
static double rounding_in(const struct scrapes *scrapes, enum metric metric) {
    bool is_rounded = scrapes->count && scrapes->names[metric] &&
                      span_starts(span_of(scrapes->names[metric]), "llamacpp");
    return is_rounded ? 1e-5 * scrapes->items[scrapes->count - 1].values[metric] : 0;
}

/* NaN if it times whole requests, and has counted some that we hung up on. */
static double timer_mean_ms(const struct scrapes *scrapes, const struct wire_side *wire,
                            enum metric sum) {
    bool is_whole = sum == METRIC_E2E_S || sum == METRIC_DECODE_S || sum == METRIC_TRITON_REQUEST_S;
    if (is_whole && wire->abandoned > 0 && change_in(scrapes, sum + 1) > wire->requests)
        return NAN;
    return ratio(1e3 * change_in(scrapes, sum), change_in(scrapes, sum + 1));
}

static struct level_range level_of(const struct point_recording *point,
                                   const struct scrapes *scrapes, enum metric metric) {
    double total = 0, count = 0, max = NAN;
    for (size_t i = 0; i < scrapes->count; i++) {
        const struct scrape *scrape = &scrapes->items[i];
        if (scrape->at_ns < point->window_start_ns || scrape->at_ns > point->window_end_ns ||
            isnan(scrape->values[metric]))
            continue;
        total += scrape->values[metric];
        count++;
        max = fmax(max, scrape->values[metric]);
    }
    return (struct level_range){ratio(total, count), max};
}

/* NaN unless every request that succeeded came with the figure. */
static double total_reported(const struct point_recording *point, enum timing timing) {
    double total = 0;
    FOR_EACH_REQUEST (request, point)
        total += request->outcome == OUTCOME_OK ? request->timings.values[timing] : 0;
    return total;
}

/* A reply that drafted nothing has no such count, which here means 0. */
static double total_drafted(const struct point_recording *point, enum timing timing) {
    double total = 0;
    FOR_EACH_REQUEST (request, point)
        total += request->outcome == OUTCOME_OK ? fmaxf(request->timings.values[timing], 0) : 0;
    return total;
}

static double first_known(double preferred, double otherwise) {
    return isnan(preferred) ? otherwise : preferred;
}

static void take_times(struct server_side *side, const struct point_recording *point,
                       const struct scrapes *scrapes) {
    static const enum metric timers[SERVER_TIMES] = {METRIC_E2E_S,    METRIC_TTFT_S,
                                                     METRIC_QUEUE_S,  METRIC_PREFILL_S,
                                                     METRIC_DECODE_S, METRIC_GAP_S};
    double *mean_ms = side->mean_ms;
    for (enum server_time time = 0; time < SERVER_TIMES; time++)
        mean_ms[time] = timer_mean_ms(scrapes, &side->wire, timers[time]);
    /* llama.cpp gives sums but no request count. Ours will do if all the work was ours. */
    bool all_ours =
        side->wire.abandoned == 0 &&
        fabs(side->output_tokens - side->wire.output_tokens) <= 0.01 * side->output_tokens;
    for (enum timing timing = TIMING_QUEUE_MS; timing <= TIMING_DECODE_MS; timing++) {
        enum server_time time = SERVER_QUEUE + timing - TIMING_QUEUE_MS;
        double total_ms = first_known(total_reported(point, timing),
                                      all_ours ? 1e3 * change_in(scrapes, timers[time]) : NAN);
        mean_ms[time] = first_known(mean_ms[time], ratio(total_ms, side->wire.requests));
    }
    side->triton_request_ms = timer_mean_ms(scrapes, &side->wire, METRIC_TRITON_REQUEST_S);
    mean_ms[SERVER_E2E] = first_known(mean_ms[SERVER_E2E], side->triton_request_ms);
    /* Triton's queue is the real one only if its timer sees the whole request. */
    if (side->triton_request_ms > side->wire.e2e_ms / 2)
        mean_ms[SERVER_QUEUE] = first_known(
            mean_ms[SERVER_QUEUE], timer_mean_ms(scrapes, &side->wire, METRIC_TRITON_QUEUE_S));
}

static void take_speculation(struct server_side *side, const struct point_recording *point,
                             const struct scrapes *scrapes) {
    double accepted = change_in(scrapes, METRIC_ACCEPTED_TOKENS);
    side->accepted_tokens = accepted;
    side->drafted_tokens = change_in(scrapes, METRIC_DRAFTED_TOKENS);
    side->drafts = change_in(scrapes, METRIC_DRAFTS);
    side->acceptance_rate = ratio(accepted, side->drafted_tokens);
    side->acceptance_length = 1 + ratio(accepted, side->drafts);
    double gauge_length = level_of(point, scrapes, METRIC_ACCEPTANCE_LENGTH).mean;
    if (gauge_length >= 1) {
        side->acceptance_length = gauge_length;
        side->acceptance_rate = first_known(side->acceptance_rate,
                                            level_of(point, scrapes, METRIC_ACCEPTANCE_RATE).mean);
    }
    double drafted = total_drafted(point, TIMING_DRAFTED_TOKENS);
    if (drafted > 0 && isnan(side->acceptance_rate)) {
        accepted = total_drafted(point, TIMING_ACCEPTED_TOKENS);
        side->acceptance_rate = accepted / drafted;
    }
    /* Without a counter of drafts: each reply gives a token for each step, and those accepted. */
    if (isnan(side->acceptance_length) && !isnan(side->acceptance_rate))
        side->acceptance_length =
            ratio(side->wire.output_tokens, side->wire.output_tokens - accepted);
    /* vLLM and llama.cpp always count their drafts. TensorRT-LLM needs a setting for that. */
    const char *prefill_name = scrapes->names[METRIC_PREFILL_S];
    bool counts_drafts =
        !isnan(side->mean_ms[SERVER_PREFILL]) &&
        !(prefill_name && span_starts(span_of(prefill_name), "trtllm") &&
          !scrapes->names[METRIC_RUNNING] && !scrapes->names[METRIC_DRAFTED_TOKENS]);
    side->would_show_speculation = counts_drafts || !isnan(gauge_length);
}

/* The share of our work that the server counted, in requests or tokens, whichever is more. */
static double share_counted(const struct scrapes *scrapes, const struct wire_side *wire) {
    double requests =
        fmax(change_in(scrapes, METRIC_E2E_COUNT), change_in(scrapes, METRIC_TRITON_REQUEST_COUNT));
    double tokens =
        change_in(scrapes, METRIC_OUTPUT_TOKENS) + rounding_in(scrapes, METRIC_OUTPUT_TOKENS);
    return fmax(ratio(requests, wire->requests), ratio(tokens, wire->output_tokens));
}

/* Engines differ in whether a counter takes in the requests that we hung up on. Ours does likewise.
 */
static void match_counter(double *ours, double abandoned, double theirs) {
    *ours += theirs - *ours > abandoned / 2 ? abandoned : 0;
}

static void match_counters(struct server_side *side, const struct point_recording *point) {
    double input_tokens = 0, output_tokens = 0;
    FOR_EACH_REQUEST (request, point) {
        if (request->outcome != OUTCOME_ABANDONED)
            continue;
        input_tokens += abandoned_input_tokens(request);
        output_tokens += request->output_tokens;
    }
    match_counter(&side->wire.requests, side->wire.abandoned, side->requests);
    match_counter(&side->wire.input_tokens, input_tokens, side->input_tokens);
    match_counter(&side->wire.output_tokens, output_tokens, side->output_tokens);
}

struct server_side server_side_of(const struct point_recording *point) {
    struct scrapes scrapes = point->scrapes;
    struct server_side side = {.wire = wire_side_of(point),
                               .e2e_name = scrapes.names[METRIC_E2E_S],
                               .ttft_name = scrapes.names[METRIC_TTFT_S],
                               .triton_name = scrapes.names[METRIC_TRITON_REQUEST_S]};
    for (size_t i = scrapes.has_before; i < scrapes.count; i++)
        side.counter_resets += scrapes.items[i].went_back;
    scrapes.has_after &= !side.counter_resets;
    /* llama.cpp counts nothing of a request for embeddings. */
    scrapes.has_after &=
        side.wire.output_tokens > 0 || change_in(&scrapes, METRIC_INPUT_TOKENS) != 0;
    side.share_counted = share_counted(&scrapes, &side.wire);
    if (side.share_counted < 0.01)
        scrapes = (struct scrapes){0}; /* they are some other server's */
    side.running = level_of(point, &scrapes, METRIC_RUNNING);
    side.waiting = level_of(point, &scrapes, METRIC_WAITING);
    side.kv_use = level_of(point, &scrapes, METRIC_KV_USE);
    side.requests = first_known(change_in(&scrapes, METRIC_E2E_COUNT),
                                change_in(&scrapes, METRIC_TRITON_REQUEST_COUNT));
    side.input_tokens = change_in(&scrapes, METRIC_INPUT_TOKENS);
    side.output_tokens = change_in(&scrapes, METRIC_OUTPUT_TOKENS);
    side.input_rounding = rounding_in(&scrapes, METRIC_INPUT_TOKENS);
    side.output_rounding = rounding_in(&scrapes, METRIC_OUTPUT_TOKENS);
    side.preemptions = change_in(&scrapes, METRIC_PREEMPTIONS);
    side.cache_hit_share =
        ratio(change_in(&scrapes, METRIC_CACHED_TOKENS),
              first_known(change_in(&scrapes, METRIC_CACHE_QUERIES), side.input_tokens));
    take_times(&side, point, &scrapes);
    take_speculation(&side, point, &scrapes);
    match_counters(&side, point);
    side.known = (scrapes.has_before && scrapes.has_after) || !isnan(side.mean_ms[SERVER_PREFILL]);
    return side;
}
