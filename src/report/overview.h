/* Several runs side by side. A search shows only its highest load. */
#pragma once

#include "report/report.h"
#include "report/table.h"

/* Writes nothing for one run. */
void overview_write(struct reports reports, enum text_style style, struct buf *out);
