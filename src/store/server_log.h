/* Finds the lines of server.log that name a request, or that came at about some time. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

struct log_line {
    int64_t number, offset;
    size_t len;
    double unix_s; /* when it came; NaN if llmdyno did not launch the server */
    bool is_named; /* it has one of the names */
};

enum { LOG_EDGE_LINES = 2, MOST_LOG_NAMES = 2 };

/* Zeroed but for the first three members, it is ready. */
struct log_query {
    const char *names[MOST_LOG_NAMES]; /* each may be NULL */
    double from_unix_s, to_unix_s;     /* NaN for no time */
    /* The answer, in the log's order: the first and last few of those with a name, and of those in
     * the time, and a few on each side. */
    struct log_line lines[6 * LOG_EDGE_LINES];
    size_t count;
};

enum log_state { LOG_MISSING, LOG_UNTIMED, LOG_TIMED };

/* Answers all of the queries in one pass. */
bool server_log_search(const char *folder, struct log_query *queries, size_t count,
                       enum log_state *state, struct error *err);
/* Appends a line that was found, as clean text of at most about `max_bytes`. */
void server_log_add_line(const char *folder, const struct log_line *line, size_t max_bytes,
                         struct buf *out);
