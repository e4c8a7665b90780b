/* What one event of any dialect, or one whole reply, says about the generation. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/timings.h"

enum { UNKNOWN_COUNT = -1 };

/* Each is UNKNOWN_COUNT unless the server said. */
struct usage {
    int32_t input_tokens, output_tokens, cached_tokens, reasoning_tokens;
};

#define NO_USAGE ((struct usage){UNKNOWN_COUNT, UNKNOWN_COUNT, UNKNOWN_COUNT, UNKNOWN_COUNT})

enum finish { FINISH_NONE, FINISH_LENGTH, FINISH_STOP, FINISH_ABORT };

struct event {
    bool has_answer; /* text or a tool call */
    bool has_reasoning;
    bool is_error, has_embeddings;
    struct span text; /* of the answer, still escaped, if it is one string */
    enum finish finish;
    struct usage usage;
    /* Triton's own API counts each event's tokens apart, and gives a finish reason only if asked.
     */
    int32_t added_tokens;
    bool has_text_output, has_finish_field;
    bool has_timings;
    struct timings timings;
};

/* False if `json` is not one JSON object. It allocates nothing. */
bool event_scan(struct span json, struct event *event);
/* Appends the message of an error body, in whichever shape the server gave it, as clean text. */
void event_add_error_message(struct buf *out, struct span body);
