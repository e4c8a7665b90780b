/* The machine that llmdyno ran on. */
#pragma once

#include <jansson.h>

#include "report/result.h"

json_t *host_to_json(void);

/* What the server runs on, as far as we can see it. */
struct hardware {
    char name[128];
    char platform[64]; /* "h100" */
};

/* The GPUs of this machine are the server's only if it `is_local`, or they were asked for. */
struct hardware hardware_of(const struct result *result, bool is_local, bool sources_are_named);
