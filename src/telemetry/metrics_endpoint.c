#include "telemetry/metrics_endpoint.h"

#include "base/clock.h"
#include "base/memory.h"

#define FETCH_TIMEOUT_NS (3 * NS_PER_S)

bool metrics_endpoint_open(struct metrics_endpoint *metrics,
                           const struct endpoint_settings *settings, struct error *err) {
    *metrics = (struct metrics_endpoint){0};
    if (!waiter_init(&metrics->waiter, err))
        return false;
    metrics->shown_url = url_without_credentials(settings->url);
    fetcher_init(&metrics->fetcher, &metrics->waiter, &metrics->endpoint, FETCH_TIMEOUT_NS);
    return endpoint_init(&metrics->endpoint, settings, err);
}

bool metrics_endpoint_fetch(struct metrics_endpoint *metrics, struct span *text, int64_t *at_ns,
                            struct error *err) {
    const char *path = metrics->endpoint.url.path;
    const struct client *client = &metrics->fetcher.client;
    if (!fetch(&metrics->fetcher, *path ? path : "/metrics", NULL,
               clock_now_ns() + FETCH_TIMEOUT_NS))
        return fail(err, "cannot read %s (%s)", metrics->shown_url,
                    fetch_problem(&metrics->fetcher));
    *text = buf_span(&metrics->fetcher.body);
    *at_ns = client->sent_ns + (client->first_byte_ns - client->sent_ns) / 2;
    return true;
}

void metrics_endpoint_close(struct metrics_endpoint *metrics) {
    if (!metrics->shown_url)
        return;
    fetcher_fini(&metrics->fetcher);
    waiter_fini(&metrics->waiter);
    endpoint_fini(&metrics->endpoint);
    free(metrics->shown_url);
}
