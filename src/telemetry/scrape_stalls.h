/* Tells whether scraping stalls a server's streams, as it does where one event loop serves both. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The streams' gaps around one scrape. */
struct scrape_gaps {
    int64_t scrape_ns; /* how long the scrape took */
    int64_t usual_ns, longest_before_ns, longest_during_ns;
};

/* Zeroed, nothing has been seen. */
struct scrape_stalls {
    int judged, stalled;
};

/* Returns whether the longest gap lines up with this scrape. */
bool scrape_stalls_add(struct scrape_stalls *stalls, struct scrape_gaps gaps);
/* Whether gaps have lined up with scrapes too often for chance. */
bool scrape_stalls_are_proven(const struct scrape_stalls *stalls);
