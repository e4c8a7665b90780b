/* A Prometheus endpoint that is fetched again and again, by one thread at a time. */
#pragma once

#include "api/fetch.h"

/* Must not move once it is open. */
struct page {
    struct waiter waiter;
    struct endpoint endpoint;
    struct fetcher fetcher;
    char *shown_url;
};

/* A URL with no path stands for /metrics on that server. */
bool page_open(struct page *page, const struct endpoint_settings *settings, struct error *err);
/* The text is valid until the next call. `at_ns` is about when the server wrote it. */
bool page_fetch(struct page *page, struct span *text, int64_t *at_ns, struct error *err);
/* Call it even if opening failed. */
void page_close(struct page *page);
