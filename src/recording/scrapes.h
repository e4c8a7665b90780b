/* The server's own metrics through one point. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "engines/metric_names.h"

struct scrape {
    int64_t at_ns;
    double values[METRIC_KINDS]; /* NaN if no page has it */
    bool went_back;              /* a counter is below its last value on some page */
    bool stalled_streams;        /* not saved */
};

struct scrapes {
    struct scrape *items;
    size_t count;
    bool has_before, has_after; /* the first and the last were taken while the server was idle */
    const char *names[METRIC_KINDS]; /* what the server calls each */
};
