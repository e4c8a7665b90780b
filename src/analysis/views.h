/* The figure table as each output reads it: a list of columns, each one statistic of a figure. */
#pragma once

#include "analysis/figures.h"

enum { MOST_COLUMNS = FIGURE_COUNT * STAT_COUNT };

struct figure_column {
    const struct figure_spec *spec; /* NULL after the last column */
    enum figure figure;
    enum statistic statistic;
    size_t index;     /* in its view */
    char path[64];    /* in a point of result.json, such as "ttft_ms.p99" */
    const char *name; /* in a baseline and among a point's intervals */
};

const struct figure_column *view_columns(enum figure_view view);

#define FOR_EACH_COLUMN(name, view) \
    for (const struct figure_column *(name) = view_columns(view); (name)->spec; (name)++)
