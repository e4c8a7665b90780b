/* The output of one choice of a stream: when its tokens came. An event is not a token, so the
 * events, any running count and the final count are reconciled here. docs/metrics.md has the rules.
 */
#pragma once

#include "api/event.h"
#include "base/histogram.h"

/* Some events, from the first on. */
struct stretch {
    int64_t events;
    int64_t
        token_estimate; /* an event weighs the tokens that a running count gives it, or else 1 */
    struct token_guess text;
    int64_t end_ns;
};

struct moment {
    int64_t at_ns;
    union {
        int32_t token_estimate;
        int32_t weight;
    };
    bool is_blank; /* it had no text, and only the final count can show that it was a token */
};

/* Zeroed, it is ready for sequence_begin. */
struct sequence {
    struct stretch all, first;
    struct stretch burst; /* the events that came right behind the first */
    bool burst_ends_mid_event;
    int64_t first_ns, finish_ns;
    struct stretch reasoning; /* only the events that hold some */
    uint64_t answer_hash;
    int32_t running_count; /* as of the last output event, if that carried one */
    int32_t finish_count;  /* that came with the finish reason, or 0 */
    bool count_runs, count_is_stale, has_role;

    uint16_t *gap_buckets;
    size_t gap_room;
    struct tally gaps;

    /* From the first blank event on: every event, and the gaps as they were before it. Once
     * settled, only the tokens that were found then. */
    struct moment *moments;
    size_t moment_count;
    struct tally gaps_before_blank;
    int64_t last_before_blank_ns;
};

void sequence_begin(struct sequence *sequence, int64_t expected_tokens);
/* `count` is the event's output tokens so far, or UNKNOWN_COUNT. Returns whether it was output. */
bool sequence_add(struct sequence *sequence, const struct choice *choice, int32_t count,
                  int64_t at_ns);
/* A read has ended, perhaps with part of an event. */
void sequence_note_read(struct sequence *sequence, bool ends_mid_event, int64_t at_ns);
/* The events that may each be a token, blank ones included. */
int64_t sequence_most_events(const struct sequence *sequence);

struct decoding {
    int64_t tokens, duration_ns; /* after the opening; 0 tokens if their pace cannot be known */
    int64_t opening_tokens;      /* that the first event held, or that came with it */
    int64_t unplaced_tokens;     /* that the stream shows no time for */
};

/* Once, at the end. `tokens` is the choice's count, less reasoning that was never streamed. */
struct decoding sequence_settle(struct sequence *sequence, int64_t tokens, int64_t sent_ns);
/* How many gaps are too short to have been steps of a model, beside the others. */
int64_t sequence_burst_gaps(const struct sequence *sequence);
void sequence_fini(struct sequence *sequence);
