/* Rankings and frontiers as tables. */
#pragma once

#include "report/rankings.h"
#include "report/table.h"

/* Each workload's ranking and frontier, and then the conclusions. Without `every_load`, a ranking
 * has only the loads that its conclusion names. */
void rankings_text_write(const struct rankings *rankings, bool every_load, enum text_style style,
                         struct buf *out);
