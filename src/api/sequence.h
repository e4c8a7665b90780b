/* The output of one choice of a stream: when its tokens came. An event is not a token, so the
 * events, any running count and the final count are reconciled here. docs/metrics.md has the rules.
 */
#pragma once

#include "api/event.h"
#include "base/histogram.h"

/* Totals over the output events from the first one to some later one. */
struct stretch {
    int64_t events;
    int64_t token_estimate; /* each event adds its rise in the running count, or else 1 */
    struct token_guess text;
    int64_t end_ns;
};

/* One event, kept until the final count shows which blank events were tokens. */
struct moment {
    int64_t at_ns;
    int32_t token_estimate;
    bool is_blank; /* it had no text */
};

/* Zeroed, it is ready for sequence_begin. */
struct sequence {
    struct stretch all, first;
    struct stretch burst; /* the first event, and those that came right behind it */
    bool burst_ends_mid_event;
    int64_t first_ns, finish_ns;
    struct stretch reasoning; /* only the events that hold reasoning */
    uint64_t answer_hash;
    int32_t running_count; /* as of the last output event, if that carried one */
    int32_t finish_count;  /* that came with the finish reason, or 0 */
    bool count_runs, count_is_stale, has_role;

    uint16_t *gap_buckets;
    size_t gap_room;
    struct tally gaps;

    /* Every event from the first blank one on, and the gaps as they were before that. After
     * sequence_settle, `moments` holds only the blank events that turned out to be tokens. */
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
    int64_t tokens, duration_ns; /* after the opening tokens; 0 if their pace is unknown */
    int64_t opening_tokens;      /* that the first event held, or that came with it */
    int64_t unplaced_tokens;     /* counted, but with no event to give them a time */
};

/* Call it once, at the end. `tokens` is the choice's count, less any reasoning that was never
 * streamed. */
struct decoding sequence_settle(struct sequence *sequence, int64_t tokens, int64_t sent_ns);
/* How many gaps are so much shorter than the mean that they cannot be decoding steps. */
int64_t sequence_burst_gaps(const struct sequence *sequence);
void sequence_fini(struct sequence *sequence);
