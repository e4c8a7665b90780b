/* What the user says about the power meters. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct power_request {
    const struct power_source *kind;
    char *address; /* owned, or NULL */
};

struct power_requests {
    bool is_auto;
    struct power_request *items;
    size_t count;
};

struct power_options {
    struct power_requests sources;
    const char *gpus;
    int64_t interval_ns;
};

/* Appends the sources as --power takes them, as in "a, b and c". */
void power_add_source_names(struct buf *out);
/* Adds one item of --power's list. False if it names no source. */
bool power_requests_add(struct power_requests *requests, struct span text);
void power_requests_fini(struct power_requests *requests);
