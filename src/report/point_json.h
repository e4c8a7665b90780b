/* A point as result.json has it. */
#pragma once

#include <jansson.h>

#include "analysis/result.h"

json_t *point_to_json(const struct result *result, const struct summary *point);
json_t *findings_to_json(const struct findings *findings);
/* The limits in ms, by term; null without an SLO. */
json_t *slo_to_json(const struct slo *slo);
json_t *result_unix_time(const struct result *result, int64_t at_ns);
/* [low, high], with null for a missing bound. */
json_t *interval_to_json(struct interval interval);
