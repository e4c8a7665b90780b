/* What a prefix cache could have served and what it did, in all and turn by turn. */
#pragma once

#include "analysis/stats.h"
#include "recording/records.h"

/* Shares of the measured prompts' tokens. */
struct cache_shares {
    double allowed, achieved;
};

struct turn_figures {
    int turn; /* from 1 */
    struct stats input_tokens, ttft_ms, tpot_ms, e2e_ms;
    struct cache_shares cache;
};

struct sharing {
    struct cache_shares cache;
    struct turn_figures *turns; /* none without conversations */
    size_t turn_count;
};

/* `server_hit_share`, from the server's metrics, serves where the replies do not say. */
struct sharing sharing_of(const struct point_recording *point, double server_hit_share);
/* How many of a request's prompt tokens the workload had sent before. */
double sharing_allowed_tokens(const struct request_record *request);
