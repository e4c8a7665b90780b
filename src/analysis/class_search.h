/* A search on a mix. Each class has a search of its own on the same steps, and the one that fails
 * first leads: it chooses the next step, and gives the answer. */
#pragma once

#include "analysis/max_load.h"

/* The rules of one class, with its own SLO. */
struct point_rules class_rules_of(const struct point_rules *rules, size_t index);
/* The class with the highest share of failures, among those whose share is surely above
 * `max_error_rate`; or NULL. */
const struct summary *class_failing(const struct summary *point, double max_error_rate);
/* A step as one class's search sees it: the load and the health of the whole, and the goodput of
 * the class. It borrows from `step`. */
struct summary class_step_of(const struct summary *step, size_t index);
/* As max_load_of, for at least one step of a mix. */
struct max_load max_load_of_mix(struct search_steps steps, const struct search_limits *limits,
                                const struct point_rules *rules);
