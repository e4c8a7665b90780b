/* Signs that the rows which a log gives to one GPU really belong to several. */
#pragma once

#include "input/power_rows.h"

/* Some of a log's rows, by their numbers. */
struct row_list {
    const struct power_rows *rows;
    size_t *numbers;
    size_t count;
};

static inline const struct power_row *row_list_at(const struct row_list *list, size_t place) {
    return &list->rows->items[list->numbers[place]];
}

/* For rows in the file's order: a long stretch goes over times already covered. */
bool rows_cover_times_twice(const struct row_list *list);

/* The rest are for rows in time order. */

/* The column's labels alternate, and each comes at a steady pace of its own. */
bool labels_take_turns(const struct row_list *list, const struct label_column *column);
/* Each tick of the logger has several rows, with equal, close or unevenly spaced times. */
bool rows_come_in_bunches(const struct row_list *list);
/* Each row is much more like a row up to `most_gpus` back than like the row just before it. */
bool readings_take_turns(const struct row_list *list, size_t most_gpus);
