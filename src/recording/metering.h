/* Which devices a point is charged with, as that stood when the point ended. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/clock.h"

/* A power meter may update only every second or two. */
#define SHORTEST_METERED_NS (10 * NS_PER_S)

struct metered_device {
    char *uuid;
    double idle_w; /* may be NaN */
    bool charged;  /* only a GPU can be */
};

/* Zeroed, nothing is known. */
struct metering {
    struct metered_device *devices;
    size_t count;
    bool had_gpus;
    char *reason; /* why no GPU is charged, or NULL */
};

bool metering_charges_any(const struct metering *metering);
void metering_fini(struct metering *metering);
