#include "analysis/delivery.h"

#include <math.h>

#include "analysis/figures.h"

/* No model decodes this fast after thinking for twenty times as long. */
static const double burst_gap_ms = 0.1, burst_share_of_e2e = 0.05;
/* Blocks of two events make every other gap a burst's. */
static const double burst_share_of_gaps = 0.4;
enum { FEWEST_TOKENS_FOR_BURST = 8, FEWEST_EVENTS_FOR_BURST = 5, MOST_TOKENS_IN_FIRST_STEP = 4 };

/* Events also come together if we were late to read them, or the server's thread to write them. */
static bool opened_late_by_chance(const struct request_record *request) {
    const double longest_time_slice_ms = 25;
    double opening_ms = request->first_event_tokens * figure_of(FIGURE_TPOT, request);
    return ns_to_ms(request->first_timestamp_error_ns) > opening_ms / 2 ||
           (request->decode_ns && opening_ms < longest_time_slice_ms);
}

static void add_stream(struct delivery *delivery, const struct request_record *request,
                       bool may_burst) {
    double decode_ms = ns_to_ms(request->last_ns - request->first_ns);
    double shown =
        (double)(request->output_tokens - request->hidden_tokens) / record_choices(request);
    delivery->streams++;
    delivery->hidden_tokens += request->hidden_tokens;
    delivery->unplaced_tokens += request->unplaced_tokens;
    delivery->untimed += request->unplaced_tokens > 0;
    /* A few events are soon all there, if we read them late. */
    bool has_many = request->events >= (request->first_timestamp_error_ns < NS_PER_MS
                                            ? FEWEST_EVENTS_FOR_BURST
                                            : FEWEST_TOKENS_FOR_BURST);
    if ((has_many || shown >= FEWEST_TOKENS_FOR_BURST) && decode_ms < burst_gap_ms * shown &&
        decode_ms < burst_share_of_e2e * figure_of(FIGURE_E2E, request))
        delivery->at_once++;
    else if (has_many && !may_burst &&
             request->burst_gaps > burst_share_of_gaps * (request->events - 1))
        delivery->in_blocks++;
    else if (request->first_event_tokens > MOST_TOKENS_IN_FIRST_STEP &&
             !opened_late_by_chance(request))
        delivery->held_back_tokens += request->first_event_tokens - 1;
}

struct delivery delivery_of(const struct point_recording *point) {
    struct delivery delivery = {0};
    double gaps = 0, tokens = 0;
    bool reads_late = ratio((double)point->lateness.sum_ns, (double)point->lateness.count) >
                      ratio((double)point->itl.tally.sum_ns, (double)point->itl.tally.count) / 2;
    FOR_EACH_REQUEST (request, point) {
        if (!record_is_measured_ok(request) || !request->events)
            continue;
        /* llama.cpp sends each token of a speculative step as an event of its own. */
        add_stream(&delivery, request,
                   reads_late || request->timings.values[TIMING_ACCEPTED_TOKENS] > 0);
        if (request->decode_tokens && !request->estimated) {
            gaps += request->events - record_choices(request);
            /* An opening of several events has gaps too, and none of the decoded tokens. */
            tokens += request->decode_ns || request->burst_gaps
                          ? fmax(request->decode_tokens, request->events - record_choices(request))
                          : request->decode_tokens;
        }
    }
    delivery.tokens_per_event = ratio(tokens, gaps);
    return delivery;
}
