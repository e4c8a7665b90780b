/* report.html: one file that needs no network. Its source is in page/. */
#pragma once

#include "report/report.h"

/* The runs as the page takes them: a list of {"name", "result", "charts"}. */
json_t *page_runs_to_json(struct reports reports);
/* Several runs are overlaid. */
void page_write(struct reports reports, struct buf *out);
