/* How the requests of a point are timed. */
#pragma once

#include <stdbool.h>

enum load_kind { LOAD_CONCURRENCY, LOAD_BATCH, LOAD_RATE, LOAD_TRACE, LOAD_RATE_PLAN, LOAD_KINDS };

static inline const char *load_kind_name(enum load_kind kind) {
    static const char *const names[] = {"concurrency", "batch", "rate", "trace", "rate-plan"};
    return names[kind];
}

/* Whether requests come on a schedule, whatever the server does. */
static inline bool load_is_open(enum load_kind kind) {
    return kind == LOAD_RATE || kind == LOAD_TRACE || kind == LOAD_RATE_PLAN;
}
