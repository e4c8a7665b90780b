/* What the user says about the power meters. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct power_request {
    const char *source;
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
