/* Server-sent events, by the grammar of the HTML standard. It copies only what spans two reads. */
#pragma once

#include "base/buf.h"

enum { SSE_MAX_EVENT_BYTES = 16 * 1024 * 1024 };

enum sse_kind { SSE_MESSAGE, SSE_ERROR, SSE_OTHER };

struct sse_event {
    struct span data;
    enum sse_kind kind;
};

/* Zeroed, it is ready for a stream. */
struct sse {
    struct buf line; /* the start of an unfinished line */
    struct buf data;
    struct span borrowed; /* the event's only data line so far, while it lies in the input */
    enum sse_kind kind;
    bool has_data, after_cr, past_first_line;
};

enum sse_step { SSE_NEEDS_INPUT, SSE_EVENT, SSE_TOO_LARGE };

/* Uses `input` up to the end of the next event, which is valid until the next call. */
enum sse_step sse_next(struct sse *sse, struct span *input, struct sse_event *event);
/* Gets ready for another stream. */
void sse_reset(struct sse *sse);
void sse_fini(struct sse *sse);
