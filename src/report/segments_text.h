/* A rate plan's segments and the server's recoveries, in tables and words. */
#pragma once

#include "analysis/curve.h"
#include "report/table.h"

/* A table for each rate plan of the result, with a row for each segment. */
void segments_write_tables(const struct result *result, enum text_style style, struct buf *out);
/* The sentences that conclude the repeats of one rate plan. */
void segments_add_conclusion(const struct result *result, const struct repeats *plan,
                             struct buf *out);
