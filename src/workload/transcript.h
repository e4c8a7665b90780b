/* What the model said in one reply, kept so that later prompts can hold it. */
#pragma once

#include "base/buf.h"

/* Each is the inside of a JSON string. */
struct transcribed_call {
    struct buf id, name, arguments;
    int index; /* by which a stream continues it */
};

/* Zeroed, it is empty. */
struct transcript {
    struct buf text; /* the inside of a JSON string */
    struct transcribed_call *calls;
    size_t call_count, bytes;
    size_t answer_at;   /* in `text`, after any commentary on the way to the answer */
    bool has_reasoning; /* which is not sent back */
};

/* Leaves out the calls that a length limit cut short, since servers refuse to take them back. */
void transcript_drop_broken_calls(struct transcript *transcript);
/* Whether it calls a tool of the client's. Arguments for the server's own tools have no name. */
bool transcript_calls_tool(const struct transcript *transcript);
/* Whether its text, or else its answer, is one JSON value, with nothing around it but space. */
bool transcript_is_json(const struct transcript *transcript);
/* Empties it, and keeps the room for its text. */
void transcript_clear(struct transcript *transcript);
void transcript_fini(struct transcript *transcript);
