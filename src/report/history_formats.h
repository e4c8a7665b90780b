/* The outputs of `llmdyno history`. */
#pragma once

#include "history/history.h"
#include "report/table.h"

/* Unless `is_verbose`, it shows the last runs at one point, and the main changes. */
void history_text_write(const struct history *history, enum text_style style, bool is_verbose,
                        struct buf *out);
/* One row for each run and point. */
void history_csv_write(const struct history *history, struct buf *out);
/* schema/history.schema.json describes it. */
json_t *history_to_json(const struct history *history);
