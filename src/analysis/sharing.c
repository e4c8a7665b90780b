#include "analysis/sharing.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/stats.h"
#include "base/memory.h"

static const double most_unknown_share = 0.05;

static double prompt_tokens(const struct request_record *request) {
    return request->input_tokens >= 0 ? request->input_tokens
                                      : fmax(0, request->asked_input_tokens);
}

double sharing_allowed_tokens(const struct request_record *request) {
    return fmin(request->shared_tokens, prompt_tokens(request));
}

double sharing_cached_tokens(const struct request_record *request, enum cache_counts counts) {
    if (request->cached_tokens >= 0)
        return request->cached_tokens;
    /* A reply with no usage at all says nothing of the cache. */
    return counts == COUNTS_OMIT_ZERO && request->input_tokens >= 0 ? 0 : NAN;
}

/* Not if some reply spells a zero out, or if a replica never counts what it could have found. */
static bool may_omit_zero(const struct point_recording *point) {
    struct {
        bool counts, could_hit;
    } *replicas = alloc_zeroed((size_t)point->replicas + 1, sizeof *replicas);
    bool may = true;
    FOR_EACH_REQUEST (request, point)
        if (request->outcome == OUTCOME_OK) {
            size_t replica = (size_t)min_i64(request->replica, (int64_t)point->replicas);
            may &= request->cached_tokens != 0;
            replicas[replica].counts |= request->cached_tokens >= 0;
            replicas[replica].could_hit |= request->shared_tokens > 0;
        }
    for (size_t i = 0; i <= (size_t)point->replicas; i++)
        may &= replicas[i].counts || !replicas[i].could_hit;
    free(replicas);
    return may;
}

enum cache_counts cache_counts_of(const struct point_recording *point) {
    bool has_any = false;
    FOR_EACH_REQUEST (request, point)
        has_any |= request->outcome == OUTCOME_OK && request->cached_tokens >= 0;
    if (!has_any)
        return COUNTS_NONE;
    enum cache_counts counts = may_omit_zero(point) ? COUNTS_OMIT_ZERO : COUNTS_GIVEN;
    double replies = 0, unknown = 0;
    FOR_EACH_REQUEST (request, point)
        if (record_is_measured_ok(request)) {
            replies++;
            unknown += isnan(sharing_cached_tokens(request, counts)) ? 1 : 0;
        }
    return unknown > most_unknown_share * replies ? COUNTS_PARTIAL : counts;
}

double sharing_uncached_tokens(const struct request_record *request, enum cache_counts counts) {
    double cached = cache_counts_suffice(counts) ? sharing_cached_tokens(request, counts)
                                                 : sharing_allowed_tokens(request);
    return isnan(cached) ? NAN : fmax(prompt_tokens(request) - cached, 0);
}

struct cache_shares cache_shares_of(const struct point_recording *requests,
                                    enum cache_counts counts) {
    double replies = 0, unknown = 0, tokens = 0, allowed = 0, counted_tokens = 0, cached = 0;
    FOR_EACH_REQUEST (request, requests) {
        if (!record_is_measured_ok(request))
            continue;
        double own = sharing_cached_tokens(request, counts);
        replies++;
        tokens += prompt_tokens(request);
        allowed += sharing_allowed_tokens(request);
        if (isnan(own)) {
            unknown++;
            continue;
        }
        counted_tokens += prompt_tokens(request);
        cached += own;
    }
    return (struct cache_shares){ratio(allowed, tokens), unknown > most_unknown_share * replies
                                                             ? NAN
                                                             : ratio(cached, counted_tokens)};
}
