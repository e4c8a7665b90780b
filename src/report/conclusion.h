/* What a run comes to, in a sentence or two. */
#pragma once

#include "analysis/result.h"
#include "base/buf.h"

/* Appends one line for each pair of lengths, one for each reason why the run stopped, and one for
 * the fleet that a target rate needs. */
void conclusion_add(const struct result *result, struct buf *out);
/* The best point at the first pair of lengths, or NULL if none qualifies. */
const struct summary *conclusion_best_point(const struct result *result);
