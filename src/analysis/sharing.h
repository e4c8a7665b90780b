/* What a prefix cache could have served and what it did. */
#pragma once

#include "recording/records.h"

/* Shares of the measured prompts' tokens. */
struct cache_shares {
    double allowed, achieved;
};

struct cache_shares cache_shares_of(const struct point_recording *point);
/* How many of a request's prompt tokens the workload had sent before. */
double sharing_allowed_tokens(const struct request_record *request);
