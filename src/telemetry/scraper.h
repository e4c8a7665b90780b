/* Scrapes the server's metrics before, during and after a point, off the measuring path. The values
 * of several replicas are summed. Nothing here can fail a run. */
#pragma once

#include "base/ticker.h"
#include "recording/gap_watch.h"
#include "recording/scrapes.h"
#include "telemetry/metrics_endpoint.h"
#include "telemetry/scrape_stalls.h"

/* Zeroed, it has no endpoints and does nothing. */
struct scraper {
    struct replica *replicas;
    const char *model;
    struct ticker ticker;
    struct scrapes *scrapes;
    struct gap_watch gap_watch; /* the workers update it */
    struct scrape_stalls stalls;
    int slow_scrapes; /* in a row; counted only if replies are not streamed */
    bool sees_no_gaps;
    bool only_when_idle; /* from the start, or once scrapes prove to stall streams */
    bool latest_worked;
    struct error problem; /* of the latest scrape that failed */
};

/* Checks the address, and fetches nothing. */
bool scraper_add_endpoint(struct scraper *scraper, const struct endpoint_settings *settings,
                          struct error *err);
/* Whether every endpoint answers with metrics that we know. If the address was `guessed`, they must
 * not be another model's. */
bool scraper_try(struct scraper *scraper, bool guessed, struct error *err);
/* Whether counters fall between quick scrapes, as when replicas take turns at one address. */
bool scraper_sees_turns(struct scraper *scraper);
json_t *scraper_addresses(const struct scraper *scraper);
/* Scrapes now, and about once per second. Do not touch `scrapes` until scraper_end. */
void scraper_begin(struct scraper *scraper, struct scrapes *scrapes, bool streams);
/* Scrapes once more, waiting a moment for the server's counters to reach these totals. */
void scraper_end(struct scraper *scraper, double requests, double output_tokens);
void scraper_drop_endpoints(struct scraper *scraper);
