/* The outcome of `llmdyno tune`, for the terminal and as tune.json. */
#pragma once

#include <jansson.h>

#include "report/tune_words.h"

void tune_text_write(const struct tune_report *report, bool verbose, struct buf *out);
json_t *tune_report_to_json(const struct tune_report *report);
