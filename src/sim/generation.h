/* What a request asks the simulated engine to generate. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct generation {
    struct buf prompt;    /* its words; empty if the body is not JSON */
    double output_tokens; /* NaN if the request does not say */
    int32_t inputs;       /* the prompt's elements, or 1 if it is not a list */
    bool stream, usage, running_usage, has_schema;
};

/* The caller finishes `prompt`. */
struct generation generation_read(struct span body, const char *prompt_key);
/* The same for the multipart form of a transcription. */
struct generation generation_read_form(struct span body);
