/* The live line: what is being waited for, and for how long. */
#pragma once

#include "server/server.h"

struct progress {
    const struct fetcher *fetcher;       /* whose waits for a rate limit are shown */
    const struct server *awaited_server; /* set while waiting for readiness */
    const char *activity;                /* shown if no server is awaited */
    /* Used if there is no activity either. The topic is the part of the line that seldom changes.
     */
    void (*describe)(void *context, struct buf *topic, struct buf *line);
    void *context;
    int64_t since_ns;
};

void progress_await(struct progress *progress, const struct server *server);
/* NULL shows nothing. */
void progress_activity(struct progress *progress, const char *activity);
void progress_show(struct progress *progress);
