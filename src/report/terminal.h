/* A result in text: one table, the findings and the conclusion. */
#pragma once

#include "report/report.h"
#include "report/table.h"

/* `verbose` adds the other tables, and the findings that a search provoked itself. Changed
 * answers are left to the gate's text, if there is one to follow. */
void terminal_write_result(const struct report *report, enum text_style style, bool verbose,
                           struct buf *out);
