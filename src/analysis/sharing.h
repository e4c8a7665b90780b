/* What a prefix cache could have served and what it did. */
#pragma once

#include "recording/records.h"

/* Shares of the measured prompts' tokens. */
struct cache_shares {
    double allowed, achieved;
};

struct cache_shares cache_shares_of(const struct point_recording *point);
/* Whether any reply says what the cache served. Some engines leave the count out where it is 0. */
bool sharing_is_reported(const struct point_recording *point);
/* The prompt tokens that the server computed or, unless it `is_reported`, that an endless cache
 * would have left it. */
double sharing_uncached_tokens(const struct request_record *request, bool is_reported);
/* How many of a request's prompt tokens the workload had sent before. */
double sharing_allowed_tokens(const struct request_record *request);
