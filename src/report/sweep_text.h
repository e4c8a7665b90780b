/* The tables of a sweep, each with a row a point. */
#pragma once

#include "report/result.h"

void sweep_text_write(const struct result *result, struct buf *out);
