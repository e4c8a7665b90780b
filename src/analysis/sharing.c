#include "analysis/sharing.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/figures.h"
#include "base/memory.h"
#include "recording/parts.h"

static double prompt_tokens(const struct request_record *request) {
    return request->input_tokens >= 0 ? request->input_tokens
                                      : fmax(0, request->asked_input_tokens);
}

double sharing_allowed_tokens(const struct request_record *request) {
    return fmin(request->shared_tokens, prompt_tokens(request));
}

static struct cache_shares shares_of(const struct point_recording *point) {
    double tokens = 0, allowed = 0, reported = 0, cached = 0;
    FOR_EACH_REQUEST (request, point) {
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

static size_t turn_of(const struct request_record *request) {
    return record_is_measured_ok(request) ? request->turn : SIZE_MAX;
}

static void add_turn(void *context, size_t turn, const struct point_recording *part) {
    struct sharing *sharing = context;
    APPEND(sharing->turns, sharing->turn_count) =
        (struct turn_figures){(int)turn,
                              figure_stats(part, FIGURE_INPUT_TOKENS),
                              figure_stats(part, FIGURE_TTFT),
                              figure_stats(part, FIGURE_TPOT),
                              figure_stats(part, FIGURE_E2E),
                              shares_of(part)};
}

struct sharing sharing_of(const struct point_recording *point, double server_hit_share) {
    struct sharing sharing = {.cache = shares_of(point)};
    if (isnan(sharing.cache.achieved))
        sharing.cache.achieved = server_hit_share;
    if (point->spec.turns > 1)
        recording_visit_groups(point, (size_t)point->spec.turns + 1, turn_of, add_turn, &sharing);
    return sharing;
}
