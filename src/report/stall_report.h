/* Stalls, and what else happened during a delay, in words and in JSON. */
#pragma once

#include <jansson.h>

#include "analysis/result.h"

/* A list of phrases, which is empty if nothing stands out. */
void meanwhile_describe(const struct meanwhile *meanwhile, bool is_own, struct buf *out);
json_t *meanwhile_to_json(const struct meanwhile *meanwhile, bool is_own);
json_t *stall_to_json(const struct result *result, const struct stall *stall);
/* NULL if there are none. */
json_t *stalls_to_json(const struct result *result, const struct stalls *stalls);
