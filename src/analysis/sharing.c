#include "analysis/sharing.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/figures.h"
#include "base/memory.h"

static double prompt_tokens(const struct request_record *request) {
    return request->input_tokens >= 0 ? request->input_tokens
                                      : fmax(0, request->asked_input_tokens);
}

double sharing_allowed_tokens(const struct request_record *request) {
    return fmin(request->shared_tokens, prompt_tokens(request));
}

static struct cache_shares shares_of(const struct point_recording *point) {
    double tokens = 0, allowed = 0, reported = 0, cached = 0;
    for (size_t i = 0; i < point->request_count; i++) {
        const struct request_record *request = &point->requests[i];
        if (!record_is_measured_ok(request))
            continue;
        tokens += prompt_tokens(request);
        allowed += sharing_allowed_tokens(request);
        reported += request->cached_tokens >= 0;
        cached += fmax(0, request->cached_tokens);
    }
    /* Some engines leave the count out where it is 0. */
    return (struct cache_shares){ratio(allowed, tokens),
                                 reported > 0 ? ratio(cached, tokens) : NAN};
}

static int by_turn(const void *left, const void *right) {
    return ((const struct request_record *)left)->turn -
           ((const struct request_record *)right)->turn;
}

static void add_turns(struct sharing *sharing, const struct point_recording *point) {
    struct request_record *sorted = NULL;
    size_t count = 0;
    for (size_t i = 0; i < point->request_count; i++)
        if (record_is_measured_ok(&point->requests[i]))
            APPEND(sorted, count) = point->requests[i];
    if (count)
        qsort(sorted, count, sizeof *sorted, by_turn);
    struct point_recording *part = point_recording_new(&point->spec);
    for (size_t first = 0; first < count; first += part->request_count) {
        part->requests = sorted + first;
        part->request_count = 0;
        while (first + part->request_count < count &&
               !by_turn(part->requests, part->requests + part->request_count))
            part->request_count++;
        APPEND(sharing->turns, sharing->turn_count) =
            (struct turn_figures){part->requests->turn,
                                  figure_stats(part, FIGURE_INPUT_TOKENS),
                                  figure_stats(part, FIGURE_TTFT),
                                  figure_stats(part, FIGURE_TPOT),
                                  figure_stats(part, FIGURE_E2E),
                                  shares_of(part)};
    }
    part->requests = sorted;
    point_recording_free(part);
}

struct sharing sharing_of(const struct point_recording *point, double server_hit_share) {
    struct sharing sharing = {.cache = shares_of(point)};
    if (isnan(sharing.cache.achieved))
        sharing.cache.achieved = server_hit_share;
    if (point->spec.turns > 1)
        add_turns(&sharing, point);
    return sharing;
}
