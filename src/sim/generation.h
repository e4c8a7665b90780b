/* What a request asks the simulated engine to generate. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct generation {
    struct buf prompt;    /* its words; empty if the body is not JSON */
    double output_tokens; /* NaN if the request does not say */
    bool stream, usage, running_usage;
};

/* The caller finishes `prompt`. */
struct generation generation_read(struct span body, bool chat);
