/* Sentences on why sessions missed the prefix cache. */
#pragma once

#include "analysis/result.h"

/* Adds nothing if the point had no prefix to reuse. */
void cache_text_add(const struct result *result, const struct summary *point, struct buf *out);
/* Of the point that says most. */
void cache_text_add_run(const struct result *result, struct buf *out);
/* Whether misses cost enough prefill, at some point, to belong in the conclusion. */
bool cache_text_matters(const struct result *result);
