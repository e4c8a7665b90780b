/* Reads a run folder back into the recordings that it was written from. */
#pragma once

#include <jansson.h>

#include "analysis/result.h"
#include "base/error.h"

struct point_reader {
    void (*take)(void *context, const struct point_recording *point, const struct devices *devices);
    void *context;
    bool drops_stopped_point; /* a last point that was interrupted, or lost its server */
    size_t lost_points;       /* gets how many result.json has, and the raw files do not */
};

/* Returns the folder's result.json, or NULL. Fills in all of `result` but its points. */
json_t *saved_run_open(const char *folder, struct result *result, struct error *err);
/* `saved` and `result` are from saved_run_open. */
bool saved_run_read_points(const char *folder, const json_t *saved, const struct result *result,
                           struct point_reader *points, struct error *err);
