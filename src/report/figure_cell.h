/* A figure in a text table. */
#pragma once

#include "analysis/curve.h"
#include "analysis/views.h"
#include "base/text.h"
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

/* The figure as people see it: NaN for a percentile that the group has too few values for. */
double figure_shown(const struct summary *point, const struct group *group, enum figure figure,
                    enum statistic statistic);
/* The mean of the repeats' own, so each of them must support a percentile. */
double figure_shown_of_repeats(const struct repeats *repeats, enum figure figure,
                               enum statistic statistic);
/* "±1.3%": the distance to the farther bound, rounded up. "±?" if a bound is missing, or over 100%
 * away. */
struct short_text margin_text(struct interval interval, double value);
