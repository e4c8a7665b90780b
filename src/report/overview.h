/* Several runs side by side, a row a point, from their result.json. */
#pragma once

#include <jansson.h>

#include "report/table.h"

/* `runs` are as page_run_to_json gives them. It writes nothing for one run with no repeats. */
void overview_write(const json_t *runs, enum text_style style, struct buf *out);
