/* report.html: one file that needs no network. Its source is in page/. */
#pragma once

#include "report/result.h"

#define PAGE_FILE "report.html"

/* One run as the page takes it: {"name", "result", "charts"}. */
json_t *page_run_to_json(const struct result *result, const char *name);
/* Several runs are overlaid. */
void page_write(const json_t *runs, struct buf *out);
