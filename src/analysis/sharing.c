#include "analysis/sharing.h"

#include <math.h>

#include "analysis/stats.h"

static double prompt_tokens(const struct request_record *request) {
    return request->input_tokens >= 0 ? request->input_tokens
                                      : fmax(0, request->asked_input_tokens);
}

double sharing_allowed_tokens(const struct request_record *request) {
    return fmin(request->shared_tokens, prompt_tokens(request));
}

bool sharing_is_reported(const struct point_recording *point) {
    FOR_EACH_REQUEST (request, point)
        if (request->outcome == OUTCOME_OK && request->cached_tokens >= 0)
            return true;
    return false;
}

double sharing_uncached_tokens(const struct request_record *request, bool is_reported) {
    double cached = is_reported ? fmax(request->cached_tokens, 0) : sharing_allowed_tokens(request);
    return fmax(prompt_tokens(request) - cached, 0);
}

struct cache_shares cache_shares_of(const struct point_recording *point) {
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
