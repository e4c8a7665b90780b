/* A point's records, packed to about a fifth of their size, with nothing lost. They are read in the
 * order in which they were added. */
#pragma once

#include <stddef.h>

#include "recording/request_record.h"

/* Zeroed, it is empty. */
struct request_log {
    struct log_chunk *first, *last;
    size_t count;
    struct request_record previous;
};

struct request_cursor {
    struct request_record record; /* first, so that a record leads back to its cursor */
    const struct log_chunk *chunk;
    size_t used_bytes;
    int64_t offsets_ns[RECORD_MOMENTS];
};

void request_log_add(struct request_log *log, const struct request_record *request);
/* Empties `parts`, which are each in the order of finishing, into `log` in that order. */
void request_log_merge(struct request_log *log, struct request_log *parts, size_t count);
void request_log_fini(struct request_log *log);

/* A record lasts until the next is taken. NULL at the end. */
const struct request_record *request_log_first(const struct request_log *log,
                                               struct request_cursor *cursor);
const struct request_record *request_log_next(const struct request_record *record);

#define FOR_EACH_REQUEST(name, point)                                            \
    for (const struct request_record *(name) =                                   \
             request_log_first(&(point)->requests, &(struct request_cursor){0}); \
         (name); (name) = request_log_next(name))
