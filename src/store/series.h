/* The two CSV files of a run folder. A file that is not there has no rows. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "recording/devices.h"
#include "recording/scrapes.h"

/* `offset_ns` takes a Unix time onto the recording's clock. */

/* `power` is that object of result.json, which names the devices. */
bool series_read_devices(const char *path, const json_t *power, int64_t offset_ns,
                         struct devices *devices, struct error *err);

struct point_scrapes {
    struct scrapes *items; /* by point */
    size_t count;
};

bool series_read_scrapes(const char *path, int64_t offset_ns, struct point_scrapes *points,
                         struct error *err);
