/* What one event of any dialect, or one whole reply, says about the generation. */
#pragma once

#include <stdint.h>

#include "base/json_scan.h"
#include "recording/timings.h"
#include "workload/token_guess.h"

enum { UNKNOWN_COUNT = -1 };

/* Each is UNKNOWN_COUNT unless the server gave it. */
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
    struct span parts;     /* of the answer, as JSON, if it is a list */
    struct span calls;     /* its tool calls, or pieces of them, as JSON */
    struct span arguments; /* of its first tool call, still escaped */
    bool is_given;         /* the event had it, even if empty */
    bool has_role;
};

static inline bool content_has_output(const struct content *content) {
    return content->answer.pieces || content->reasoning.pieces;
}

struct choice {
    int32_t index;
    enum finish finish;
    struct content delta;      /* what is new */
    struct content message;    /* the whole reply so far, which some streams repeat */
    struct span finished_call; /* an event that repeats a call; deltas may have left it out */
};

/* OpenAI's limit on "n". */
enum { MAX_CHOICES = 128 };

/* What an event shows about how its stream will end. */
enum stream_end {
    STREAM_END_UNSAID,
    STREAM_END_BY_FINISH_REASON,
    STREAM_END_WITH_BODY,
    STREAM_END_HERE
};

/* Of a dialect that never gives the prompt's total. Any event may replace any of them. */
enum prompt_part { PROMPT_UNCACHED, PROMPT_CACHE_READ, PROMPT_CACHE_WRITTEN, PROMPT_PARTS };

/* What a typed stream shows of work that its text does not. */
enum sign {
    OPENS_REPLY = 1,
    OPENS_ANSWER = 2, /* a new message: any text before it was only commentary */
    OPENS_REASONING = 4,
    REDACTS_REASONING = 8,
    MAY_SUMMARISE = 16, /* the reasoning's text need not be what the model generated */
    /* The server runs a tool or compacts the context, or the model makes an item with no deltas. */
    TAKES_OTHER_STEP = 32,
};

struct event {
    bool is_error;
    bool is_unfinished; /* a whole reply that says that it is still being made */
    unsigned signs;
    bool has_result;      /* output that is not text, such as embeddings */
    struct usage usage;   /* output_tokens includes reasoning, however the server counts it */
    int32_t added_tokens; /* from a dialect that counts each event apart; else UNKNOWN_COUNT */
    int32_t scores;       /* of documents */
    int32_t prompt_parts[PROMPT_PARTS];
    enum stream_end stream_end;
    bool has_prompt_parts;
    bool has_finish_field; /* even an empty one */
    bool has_timings;
    struct timings timings;
    size_t choice_count;
    struct choice choices[MAX_CHOICES]; /* last, since only those in use are cleared */
};

/* Appends the message of an error body, in whichever shape the server gave it, as clean text. */
void event_add_error_message(struct buf *out, struct span body);
/* The HTTP status that an error inside a 200 gives as its code, or 0. */
int event_error_status(struct span body);

/* For the dialects. Each reader uses up one value, of whatever type, and allocates nothing. */

typedef void member_reader(struct json_scan *scan, struct span key, struct event *event);
void event_clear(struct event *event);
/* Clears `event`, and reads each member of `json`. False if that is not one JSON object. */
bool event_read(struct span json, struct event *event, member_reader *read_member);
/* Beyond MAX_CHOICES, the last choice stands for all the rest. */
struct choice *event_add_choice(struct event *event);
/* For a dialect whose events have the members of their one choice at the top. */
static inline struct choice *event_only_choice(struct event *event) {
    return event->choice_count ? event->choices : event_add_choice(event);
}

void event_read_count(struct json_scan *scan, int32_t *count);
/* The count under one of `keys` in an object, or UNKNOWN_COUNT. */
int32_t event_count_among(struct span object, const char *keys);
/* Adds up the text of a string, or of content parts or tool calls. A part that says that it is
 * thinking goes to `reasoning`. */
void event_read_text(struct json_scan *scan, struct token_guess *sum,
                     struct token_guess *reasoning);
void event_read_answer(struct json_scan *scan, struct content *content);
void event_read_finish(struct json_scan *scan, struct choice *choice);
void event_read_error(struct json_scan *scan, struct event *event);
bool event_names_thinking(struct span name);
