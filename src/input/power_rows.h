/* A power log's rows, not yet assigned to GPUs: readings, and the cells that label them. */
#pragma once

#include <jansson.h>

#include "input/power_header.h"

enum { MOST_LOG_DEVICES = 4096, NO_LABEL = 0 };

struct power_row {
    struct sample sample;
    uint64_t text_hash;
};

/* Each different text in a column has a number, from 1. */
struct label_column {
    char *name;
    enum label_role role;
    char **texts;
    size_t text_count;
    bool overflowed;   /* it has more texts than there can be devices; the rest are NO_LABEL */
    json_t *numbers;   /* by text */
    uint16_t *of_rows; /* ends at the last row that has a label */
    size_t row_count;
};

struct power_rows {
    struct power_row *items; /* in the file's order */
    size_t count;
    struct label_column *columns;
    size_t column_count;
};

/* Sets the last row's label in a column. "N/A" and the like count as no label. */
void power_rows_label(struct power_rows *rows, size_t column, struct span cell);
void power_rows_fini(struct power_rows *rows);

static inline bool is_power(double watts) { return watts > 0 && watts <= IMPOSSIBLE_W; }

static inline unsigned label_in(const struct label_column *column, size_t row) {
    return row < column->row_count ? column->of_rows[row] : NO_LABEL;
}

/* Empty if the row has none, or `column` is NULL. */
static inline const char *label_text(const struct label_column *column, size_t row) {
    return column && label_in(column, row) ? column->texts[label_in(column, row) - 1] : "";
}
