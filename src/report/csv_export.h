/* Results as a spreadsheet, with a row a point. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/* `runs` are as page_run_to_json gives them. */
void csv_export_write(const json_t *runs, struct buf *out);
