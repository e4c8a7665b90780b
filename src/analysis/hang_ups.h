/* Whether the server stopped generating for the requests that --cancel hung up on. */
#pragma once

#include "analysis/server_side.h"

enum hang_up_verdict { HANG_UP_UNKNOWN, HANG_UP_STOPPED, HANG_UP_IGNORED };

/* Of every stage, as the server's counters are. Zeroed, there were none. */
struct hang_ups {
    int64_t requests;
    int64_t missed;       /* that were picked, but had finished before the hang-up */
    double unread_tokens; /* that they would still have got; NaN if that is unknown */
    enum hang_up_verdict verdict;
    double wasted_share;  /* of the unread tokens, that the server made all the same; or NaN */
    const char *evidence; /* what the verdict goes by, or why there is none, as a clause */
};

struct hang_ups hang_ups_of(const struct point_recording *point, const struct server_side *side);
