/* AgentX's figures, as JSON and as text. */
#pragma once

#include <jansson.h>

#include "analysis/result.h"
#include "report/table.h"

/* Null for a point that is not of that scenario. */
json_t *agentx_to_json(const struct summary *point);
/* Writes nothing for a run that is not. */
void agentx_write_tables(const struct result *result, enum text_style style, struct buf *out);
/* Why the result is not an official one. */
void agentx_add_caveat(const struct summary *points, size_t count, struct buf *out);
