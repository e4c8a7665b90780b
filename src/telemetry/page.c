#include "telemetry/page.h"

#include "base/clock.h"
#include "base/memory.h"

#define FETCH_TIMEOUT_NS (3 * NS_PER_S)

bool page_open(struct page *page, const struct endpoint_settings *settings, struct error *err) {
    *page = (struct page){0};
    if (!waiter_init(&page->waiter, err))
        return false;
    page->shown_url = url_without_credentials(settings->url);
    fetcher_init(&page->fetcher, &page->waiter, &page->endpoint, FETCH_TIMEOUT_NS);
    return endpoint_init(&page->endpoint, settings, err);
}

bool page_fetch(struct page *page, struct span *text, int64_t *at_ns, struct error *err) {
    const char *path = page->endpoint.url.path;
    const struct client *client = &page->fetcher.client;
    if (!fetch(&page->fetcher, *path ? path : "/metrics", NULL, clock_now_ns() + FETCH_TIMEOUT_NS))
        return fail(err, "cannot read %s (%s)", page->shown_url, fetch_problem(&page->fetcher));
    *text = buf_span(&page->fetcher.body);
    *at_ns = client->sent_ns + (client->first_byte_ns - client->sent_ns) / 2;
    return true;
}

void page_close(struct page *page) {
    if (!page->shown_url)
        return;
    fetcher_fini(&page->fetcher);
    waiter_fini(&page->waiter);
    endpoint_fini(&page->endpoint);
    free(page->shown_url);
}
