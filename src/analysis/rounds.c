#include "analysis/rounds.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/figures.h"
#include "base/memory.h"

enum { DURATION, TOGETHER, SPREAD, LONGEST_GAP, DISTURBED, INTERFERING_TTFT, SERIES_COUNT };

struct round_sums {
    double members, values[SERIES_COUNT];
    int64_t start_ns, first_end_ns, last_end_ns, interfering_first_ns;
    double together_ms, together_tokens, quickest_ms, slowest_ms, gaps;
    bool spoilt;
};

static const struct round_sums new_round = {.start_ns = NEVER_NS,
                                            .first_end_ns = NEVER_NS,
                                            .quickest_ms = INFINITY,
                                            .values = {[INTERFERING_TTFT] = NAN}};

static void add_request(struct round_sums *round, const struct request_record *request) {
    round->spoilt |= request->outcome != OUTCOME_OK;
    if (request->interferes) {
        round->values[INTERFERING_TTFT] = figure_of(FIGURE_TTFT, request);
        round->interfering_first_ns = request->first_ns;
        return;
    }
    round->members++;
    round->start_ns = min_i64(round->start_ns, request->start_ns);
    round->first_end_ns = min_i64(round->first_end_ns, request->last_ns);
    round->last_end_ns = max_i64(round->last_end_ns, request->last_ns);
    round->quickest_ms = fmin(round->quickest_ms, figure_of(FIGURE_E2E, request));
    round->slowest_ms = fmax(round->slowest_ms, figure_of(FIGURE_E2E, request));
    round->together_ms += ns_to_ms(request->together_ns);
    if (request->together_gaps)
        round->together_tokens +=
            (double)request->together_gaps * request->decode_tokens / (request->events - 1);
    round->gaps += request->together_gaps;
    round->values[LONGEST_GAP] += figure_of(FIGURE_LONGEST_GAP, request);
}

static void finish_round(struct round_sums *round) {
    enum { FEWEST_TOKENS_TOGETHER = 3 };
    double *values = round->values;
    values[DURATION] = ns_to_ms(round->last_end_ns - round->start_ns);
    values[TOGETHER] = round->together_tokens >= FEWEST_TOKENS_TOGETHER * round->members
                           ? round->together_ms / round->together_tokens
                           : NAN;
    values[SPREAD] = round->slowest_ms - round->quickest_ms;
    values[LONGEST_GAP] /= round->members;
    values[DISTURBED] = round->together_ms / round->members;
}

struct rounds rounds_of(const struct point_recording *point) {
    double *series[SERIES_COUNT] = {0}, waits = 0, gaps = 0, members = 0;
    size_t counts[SERIES_COUNT] = {0};
    struct request_cursor cursor;
    /* A round ends before the next begins, so its records are next to each other. */
    for (const struct request_record *request = request_log_first(&point->requests, &cursor);
         request;) {
        struct round_sums round = new_round;
        for (int32_t number = request->round; request && request->round == number;
             request = request_log_next(request)) {
            round.spoilt |= request->stage == STAGE_WARMUP;
            add_request(&round, request);
        }
        if (round.spoilt)
            continue;
        finish_round(&round);
        waits += round.interfering_first_ns > round.first_end_ns;
        gaps += round.gaps;
        members += round.members;
        for (int i = 0; i < SERIES_COUNT; i++)
            if (!isnan(round.values[i]))
                APPEND(series[i], counts[i]) = round.values[i];
    }
    struct stats stats[SERIES_COUNT];
    for (int i = 0; i < SERIES_COUNT; i++) {
        stats[i] = stats_of(series[i], counts[i]);
        free(series[i]);
    }
    return (struct rounds){.duration_ms = stats[DURATION],
                           .together_ms_per_token = stats[TOGETHER],
                           .spread_ms = stats[SPREAD],
                           .longest_gap_ms = stats[LONGEST_GAP],
                           .interfering_ttft_ms = stats[INTERFERING_TTFT],
                           .disturbed_ms = stats[DISTURBED],
                           .gaps = ratio(gaps, members),
                           .interfering_waited = waits > (double)counts[DURATION] / 2};
}
