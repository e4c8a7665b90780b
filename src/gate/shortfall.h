/* Whether a point of a run measured less than it should have. Each function gives the cause and
 * the remedy, as a sentence, or NULL. */
#pragma once

#include <jansson.h>

/* The point was capped, which more repeats cannot mend. `before` is the baseline's point, or NULL.
 */
const char *shortfall_of_requests(const json_t *point, const json_t *before);
/* The point lacks repeats that `run`, its case, was to make. It needs no more than `before` has.
 * With a NULL `before`, a stalled repeat counts as made. */
const char *shortfall_of_repeats(const json_t *run, const json_t *point, const json_t *before);
