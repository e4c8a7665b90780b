/* A run folder, analysed again by the code that analysed it live. */
#pragma once

#include "base/error.h"
#include "report/result.h"

struct saved_options {
    const struct slo *slo; /* in place of the run's own, or NULL */
    double attainment;     /* the same; NaN for the run's own */
    /* Optional: sees each point while its requests are at hand. */
    void (*on_point)(void *context, const struct result *result,
                     const struct point_recording *point);
    void *context;
    bool stops_at_lost_server; /* a last point that ended so is left out */
};

struct saved_run {
    struct result result;
    json_t *saved;          /* result.json */
    struct devices devices; /* which the result borrows from */
    size_t lost_points;     /* that result.json has, and the raw files do not */
};

/* Call saved_run_fini whatever it returns. */
bool saved_run_read(struct saved_run *run, const char *folder, const struct saved_options *options,
                    struct error *err);
void saved_run_fini(struct saved_run *run);
