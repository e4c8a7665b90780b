/* A Prometheus endpoint that is fetched again and again, by one thread at a time. */
#pragma once

#include "api/fetch.h"

/* Must not move once it is open. */
struct metrics_endpoint {
    struct waiter waiter;
    struct endpoint endpoint;
    struct fetcher fetcher;
    char *shown_url;
};

/* A URL with no path stands for /metrics on that server. */
bool metrics_endpoint_open(struct metrics_endpoint *metrics,
                           const struct endpoint_settings *settings, struct error *err);
/* The text is valid until the next call. `at_ns` is about when the server wrote it. */
bool metrics_endpoint_fetch(struct metrics_endpoint *metrics, struct span *text, int64_t *at_ns,
                            struct error *err);
/* Call it even if opening failed. */
void metrics_endpoint_close(struct metrics_endpoint *metrics);
