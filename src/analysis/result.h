/* Everything that a run has found, live or read from its folder. */
#pragma once

#include "analysis/max_load.h"
#include "analysis/summary.h"
#include "recording/setup.h"

enum run_status { RUN_RUNNING, RUN_COMPLETE, RUN_INTERRUPTED, RUN_FAILED };

struct result {
    enum run_status status;
    const char *error; /* or NULL */
    struct run_setup setup;
    struct point_rules rules;
    struct search_limits search; /* zeroed, unless it is a search */
    bool profiles_phases;
    int64_t origin_ns, last_end_ns; /* the run's start and the latest point's end */
    double origin_unix_s;
    struct energy startup[DEVICE_KINDS];
    struct summary *points;
    size_t point_count;
};

const char *run_status_name(enum run_status status);
/* Analyses a point's recording. The summaries may move. */
void result_add_point(struct result *result, const struct point_recording *point,
                      const struct devices *devices);
/* The first point with this label, or NULL. */
const struct summary *result_find(const struct result *result, const char *label);
int result_next_repeat(const struct result *result, const char *label);
bool result_is_search(const struct result *result);
bool result_has_repeats(const struct result *result);
bool result_is_invalid(const struct result *result);
void result_fini(struct result *result);
