/* Findings, for people. */
#pragma once

#include "analysis/finding.h"
#include "report/table.h"

/* What follows a point's name in a table: " !" if it is invalid, " *" with a warning, or "". */
const char *findings_text_mark(const struct findings *findings);
/* `where` may be NULL. */
void findings_text_write(const struct findings *findings, const char *where, enum text_style style,
                         struct buf *out);
