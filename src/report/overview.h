/* The means of a run's repeats, or several runs side by side. */
#pragma once

#include "report/report.h"
#include "report/table.h"

/* Writes nothing for one run with no repeats. */
void overview_of_reports(struct reports reports, enum text_style style, struct buf *out);
#define page_runs_to_json(reports) json_null()
#define overview_write(runs, style, out) overview_of_reports(tally->reports, style, out)
