/* Holds a run's answers against its baseline's. */
#pragma once

#include <jansson.h>

#include "gate/comparison.h"

/* Adds an entry for the case, or else a note on why there is no telling. Returns whether they have
 * changed. */
bool gate_add_answers(struct comparison *comparison, const char *case_name, const json_t *baseline,
                      const json_t *run);
