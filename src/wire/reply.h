/* Reads the body of a generation, streamed or whole: when output came, how much, and whether the
 * request succeeded. docs/metrics.md defines each of these. */
#pragma once

#include "base/outcome.h"
#include "wire/event.h"
#include "wire/sse.h"

enum { REPLY_MAX_DOCUMENT_BYTES = 64 * 1024 * 1024 };

enum reply_shape { REPLY_UNSEEN, REPLY_STREAM, REPLY_DOCUMENT };

struct reply {
    enum reply_shape shape;
    enum outcome outcome; /* OUTCOME_OK until something goes wrong */
    enum finish finish;
    bool ends_with_body; /* the dialect has no other end marker */
    bool has_end_marker, has_output, has_embeddings, streamed_reasoning;
    int64_t first_ns, first_answer_ns, last_ns; /* of output events */
    int64_t events;                             /* output events */
    /* An event weighs the tokens that a running count gives it, or else 1. */
    int64_t weight, first_weight;
    int64_t bytes, bytes_to_first, bytes_to_last; /* how far into the body those events ended */
    struct usage usage;
    struct timings timings;
    int32_t running_count; /* as of the last output event, if that carried one */
    bool count_runs, count_is_stale;
    struct sse sse;
    struct buf document;
    struct buf *transcript; /* if set after reply_begin, gets the answer's text, still escaped */
    struct buf message;     /* why it failed, as clean text */
};

/* Gets a zeroed or used reply ready. */
void reply_begin(struct reply *reply);
void reply_feed(struct reply *reply, int status, struct span bytes, int64_t at_ns);
/* Settles `outcome`. `transport` is how the exchange ended, and `reason` says why if it failed. */
void reply_end(struct reply *reply, int status, enum outcome transport, const char *reason,
               int64_t at_ns);
void reply_fini(struct reply *reply);

/* Whether all that matters has come, although the body may not have ended. */
static inline bool reply_is_settled(const struct reply *reply) {
    return reply->has_end_marker ||
           (reply->finish != FINISH_NONE && reply->usage.output_tokens > 0);
}

struct reply_counts {
    int32_t output_tokens; /* UNKNOWN_COUNT for a whole reply without usage */
    int32_t decode_tokens; /* those that came after the first output event */
    int32_t hidden_tokens;
    bool estimated;
};

struct reply_counts reply_counts(const struct reply *reply);
