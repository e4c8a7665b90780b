/* report.html: one file that needs no network. Its source is in page/. */
#pragma once

#include "report/report.h"

/* Several runs are overlaid. */
void page_write(struct reports reports, struct buf *out);
/* The two sides of `llmdyno ab`, under its outcome. */
void page_write_ab(struct reports reports, const json_t *outcome, struct buf *out);
/* The page of "history" or "tune", which holds no runs, from that command's JSON. It releases that.
 */
void page_write_alone(const char *command, json_t *outcome, struct buf *out);
