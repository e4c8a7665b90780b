/* What a prefix cache could have served and what it did. */
#pragma once

#include "recording/records.h"

/* Shares of the measured prompts' tokens. */
struct cache_shares {
    double allowed, achieved;
};

/* How a point's replies count cached tokens. */
enum cache_counts {
    COUNTS_NONE,
    COUNTS_PARTIAL,   /* too many are unknown for the others to stand for them */
    COUNTS_GIVEN,     /* a missing one is unknown */
    COUNTS_OMIT_ZERO, /* a missing one is 0, as some engines have it */
};

enum cache_counts cache_counts_of(const struct point_recording *point);

static inline bool cache_counts_suffice(enum cache_counts counts) { return counts >= COUNTS_GIVEN; }

/* These take the `counts` of the whole point, and give NaN for what is unknown. */
struct cache_shares cache_shares_of(const struct point_recording *requests,
                                    enum cache_counts counts);
double sharing_cached_tokens(const struct request_record *request, enum cache_counts counts);
/* The prompt tokens that the server computed or, unless the counts suffice, that an endless cache
 * would have left it. */
double sharing_uncached_tokens(const struct request_record *request, enum cache_counts counts);
/* How many of a request's prompt tokens the workload had sent before. */
double sharing_allowed_tokens(const struct request_record *request);
