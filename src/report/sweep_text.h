/* The tables of a sweep, each with one row per point. */
#pragma once

#include "analysis/result.h"
#include "report/table.h"

void sweep_text_write(const struct result *result, enum text_style style, struct buf *out);
