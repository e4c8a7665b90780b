/* Several runs side by side, a row a point, from their result.json. */
#pragma once

#include <jansson.h>

#include "report/table.h"

void overview_write(const json_t *results, enum text_style style, struct buf *out);
