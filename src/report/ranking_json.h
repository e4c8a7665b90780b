/* Rankings and frontiers as JSON. docs/comparing.md describes it. */
#pragma once

#include "report/rankings.h"

json_t *rankings_to_json(const struct rankings *rankings);
/* A copy of that, with the rows and points of one run alone. */
json_t *rankings_json_of_run(json_t *all, size_t run);
