/* A result in text: one table, the findings and the conclusion. */
#pragma once

#include "analysis/result.h"
#include "report/table.h"

/* `verbose` adds the other tables, and the findings that a search provoked itself. */
void terminal_write_result(const struct result *result, enum text_style style, bool verbose,
                           struct buf *out);
