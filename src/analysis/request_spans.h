/* Where one request's time went, as far as the stream and the server's own timings show it. */
#pragma once

#include "recording/request_record.h"

struct request_span {
    const char *name;
    int64_t from_ns, to_ns;
    bool is_servers; /* its length is the server's word, and it is laid back from an output */
};

/* In order, and without overlap. Time that nothing accounts for lies between them. */
struct request_spans {
    struct request_span items[5];
    int count;
};

/* `is_buffered` says that the point's streams came in blocks, which hide when tokens were made. */
struct request_spans request_spans_of(const struct request_record *request, bool is_buffered);
