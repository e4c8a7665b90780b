/* Results as a spreadsheet, with one row per point. */
#pragma once

#include "report/report.h"

void csv_export_write(struct reports reports, struct buf *out);
