/* What the page needs beyond result.json: the figure table, and each run's curves with their best
 * points and the means of their repeats. The page's scripts draw these, and work out none. */
#pragma once

#include "report/report.h"

json_t *page_analysis_to_json(struct reports reports, bool ranks);
