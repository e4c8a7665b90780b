/* result.json. docs/results.md has the format. */
#pragma once

#include "report/report.h"

json_t *result_to_json(const struct report *report);
/* A list of the runs' results, or the first alone. */
void result_json_write(struct reports reports, bool as_list, struct buf *out);
