/* Several runs side by side, and their ranking. A search shows only its highest load. */
#pragma once

#include "report/report.h"
#include "report/table.h"

/* Writes nothing for one run. */
void overview_write(struct reports reports, enum text_style style, bool verbose, struct buf *out);
