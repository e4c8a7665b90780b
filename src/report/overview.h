/* The means of a run's repeats, or several runs side by side. */
#pragma once

#include "report/report.h"
#include "report/table.h"

/* Writes nothing for one run with no repeats. */
void overview_write(struct reports reports, enum text_style style, struct buf *out);
