/* What every CSV export has: its cells, each after a comma, and the columns that say which run a
 * row is of. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/* NULL and NaN give an empty cell. */
void csv_add_text(const char *text, struct buf *out);
void csv_add_number(double value, struct buf *out);

/* The date, the server's version, and a column for each label and each name of --vary that any run
 * has. Zeroed, it has seen no run. A `result` is a result.json. */
struct csv_run_columns {
    json_t *labels, *varied;
};

void csv_run_columns_take_keys(struct csv_run_columns *columns, const json_t *result);
void csv_run_columns_add_headings(const struct csv_run_columns *columns, struct buf *out);
void csv_run_columns_add_cells(const struct csv_run_columns *columns, const json_t *result,
                               struct buf *out);
void csv_run_columns_fini(struct csv_run_columns *columns);
