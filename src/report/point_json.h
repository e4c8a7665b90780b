/* A point as result.json has it. */
#pragma once

#include <jansson.h>

#include "analysis/result.h"

json_t *point_to_json(const struct result *result, const struct summary *point);
json_t *stats_to_json(const struct stats *stats);
json_t *result_unix_time(const struct result *result, int64_t at_ns);
