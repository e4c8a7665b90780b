/* The live line: what is awaited and for how long, or a point's stage, time left and speed. */
#pragma once

#include "load/load.h"
#include "server/server.h"

enum { PROGRESS_SAMPLES = 11 };

struct progress {
    const struct fetcher *fetcher;       /* whose waits for a rate limit are shown */
    const struct server *awaited_server; /* set while waiting for readiness */
    const char *activity;                /* or else this, between points */
    char point[160];                     /* or else a point's name */
    const struct point_spec *spec;
    int64_t since_ns;
    struct load_progress load;
    struct {
        int64_t at_ns, tokens;
    } samples[PROGRESS_SAMPLES];
    size_t sample_count;
};

void progress_await(struct progress *progress, const struct server *server);
/* NULL shows nothing. */
void progress_activity(struct progress *progress, const char *activity);
/* `count` is 0 if it is not known. */
void progress_point(struct progress *progress, const struct point_spec *spec, size_t number,
                    size_t count);
void progress_show(struct progress *progress);
