/* What one event of any dialect, or one whole reply, says about the generation. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "recording/timings.h"
#include "workload/token_guess.h"

enum { UNKNOWN_COUNT = -1 };

/* Each is UNKNOWN_COUNT unless the server said. */
struct usage {
    int32_t input_tokens, output_tokens, cached_tokens, reasoning_tokens;
};

#define NO_USAGE ((struct usage){UNKNOWN_COUNT, UNKNOWN_COUNT, UNKNOWN_COUNT, UNKNOWN_COUNT})

enum finish { FINISH_NONE, FINISH_LENGTH, FINISH_STOP, FINISH_ABORT };

/* What a delta or a message holds. */
struct content {
    struct token_guess answer; /* text or a tool call */
    struct token_guess reasoning;
    struct span text;      /* of the answer, still escaped, if it is one string */
    struct span arguments; /* of its first tool call, still escaped */
    bool is_given, has_role;
};

static inline bool content_has_output(const struct content *content) {
    return content->answer.pieces || content->reasoning.pieces;
}

struct choice {
    int32_t index;
    enum finish finish;
    struct content delta;   /* what is new */
    struct content message; /* the whole so far, which some streams repeat */
};

/* OpenAI's limit on "n". */
enum { MAX_CHOICES = 128 };

struct event {
    bool is_error, has_embeddings;
    struct usage usage; /* its output includes reasoning, wherever the server counted that */
    /* Triton's own API counts each event's tokens apart, and gives a finish reason only if asked.
     */
    int32_t added_tokens;
    bool has_text_output, has_finish_field;
    bool has_timings;
    struct timings timings;
    size_t choice_count;
    struct choice choices[MAX_CHOICES]; /* last, since only those in use are cleared */
};

/* False if `json` is not one JSON object. It allocates nothing. */
bool event_scan(struct span json, struct event *event);
/* Appends the message of an error body, in whichever shape the server gave it, as clean text. */
void event_add_error_message(struct buf *out, struct span body);
/* The HTTP status that an error inside a 200 gives as its code, or 0. */
int event_error_status(struct span body);
