/* Everything that a run reports, and its form in result.json. */
#pragma once

#include <jansson.h>

#include "analysis/max_load.h"
#include "analysis/summary.h"

enum run_status { RUN_RUNNING, RUN_COMPLETE, RUN_INTERRUPTED, RUN_FAILED };

struct result {
    enum run_status status;
    char *error;
    json_t *plan, *host, *server, *power;
    json_t *about;  /* the members named in result_about_keys */
    json_t *charts; /* of each point, for the page */
    struct point_rules rules;
    int64_t last_end_ns;
    json_t *gate;                /* the comparison, or NULL */
    struct search_limits search; /* zeroed, unless it is a search */
    struct energy startup[DEVICE_KINDS];
    bool simulated, profiles_phases;
    int64_t origin_ns; /* the run's start, on the recording's clock */
    double origin_unix_s;
    struct summary *points;
    size_t point_count;
};

extern const char *const result_about_keys[]; /* ends with NULL */

const char *run_status_name(enum run_status status);
/* All that is made of a point's recording, live or saved. */
void result_add_point(struct result *result, const struct point_recording *point,
                      const struct devices *devices);
json_t *result_unix_time(const struct result *result, int64_t at_ns);
json_t *result_to_json(const struct result *result);
json_t *stats_to_json(const struct stats *stats);
const char *result_replica_url(const struct result *result, size_t index);
/* The first with this label, or NULL. */
const struct summary *result_find(const struct result *result, const char *label);
int result_next_repeat(const struct result *result, const char *label);
bool result_is_search(const struct result *result);
bool result_has_repeats(const struct result *result);
bool result_is_invalid(const struct result *result);
void result_fini(struct result *result);
