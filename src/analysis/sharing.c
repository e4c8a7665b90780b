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
