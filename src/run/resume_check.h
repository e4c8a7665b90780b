/* Whether a run that is resumed would go on as it began, so that old and new points are alike. */
#pragma once

#include "plan/plan.h"

/* `saved` is the folder's result.json, and `now` is the description of the new run. With `planned`,
 * the server is not up yet. */
bool resume_check(const struct plan *plan, const json_t *saved, const json_t *now, bool planned,
                  struct error *err);
/* The part of that check that compares two saved plans. */
bool resume_check_flags(const struct option_table *table, const json_t *saved, const json_t *now,
                        struct error *err);
