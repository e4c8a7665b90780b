/* A figure in a text table. */
#pragma once

#include "analysis/views.h"
#include "report/table.h"

struct figure_cell {
    const char *name, *detail; /* the two lines of its column's heading */
    double value;
    bool is_count;
};

struct figure_cell figure_cell_of(const struct figure_column *column, double value);
void table_add_figure_cell(struct table *table, struct figure_cell cell);
/* The headings of the view's columns, each on one line. */
void table_add_view_headings(struct table *table, enum figure_view view);
