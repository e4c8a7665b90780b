/* report.html: one file that needs no network. Its source is in page/. */
#pragma once

#include "report/report.h"

/* Several runs are overlaid. */
void page_write(struct reports reports, struct buf *out);
