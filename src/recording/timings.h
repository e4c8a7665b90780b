/* What an engine says, in its reply, of its own work on one request. */
#pragma once

#include <math.h>

enum timing {
    TIMING_QUEUE_MS,
    TIMING_PREFILL_MS,
    TIMING_DECODE_MS,
    TIMING_DRAFTED_TOKENS,
    TIMING_ACCEPTED_TOKENS,
    TIMING_KINDS,
};

struct timings {
    float values[TIMING_KINDS]; /* NaN if not given */
};

#define NO_TIMINGS ((struct timings){{NAN, NAN, NAN, NAN, NAN}})
