/* How long a step of a search lasts, and when it is given up. */
#pragma once

#include "analysis/max_load.h"
#include "load/watcher.h"
#include "plan/plan.h"

struct search_limits search_bounds_of(const struct plan *plan);
/* For a step whose length the user left open. `requests` is the search's `next_requests`. */
void search_step_set_length(struct point_spec *spec, int64_t requests);

struct step_watch {
    const struct point_rules *rules;
    size_t class_count;
    int64_t planned_requests, fewest_misses;
    int64_t misses[MOST_CLASSES][MOST_CLAUSES]; /* of the measured requests that have finished */
    double shares[MOST_CLASSES];
};

/* The watcher abandons the step once it is far from the SLO. It borrows `watch` and `rules`. */
struct point_watcher step_watch_begin(struct step_watch *watch, const struct point_spec *spec,
                                      const struct point_rules *rules);
