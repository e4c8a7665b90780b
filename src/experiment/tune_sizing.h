/* `llmdyno tune --target-rate`. A trial is too short to bound a capacity, so the best setting gets
 * a search of its own, which is an ordinary run. */
#pragma once

#include "experiment/tune.h"

/* What a tuning leaves of its budget for that search. */
int64_t tune_sizing_reserve_ns(const struct plan *plan);
/* Reads the setting's search into `tune->capacity_search`, and first makes it if there is none. A
 * search that fails is no error, and leaves that report without points. Only a signal is. */
bool tune_search_capacity(struct tune *tune, size_t setting, int64_t left_ns, struct error *err);
