/* The "phases" object of result.json, and the same in plain text. */
#pragma once

#include <jansson.h>

#include "analysis/phases.h"

json_t *phases_to_json(const struct phases *phases);
void phases_write(const struct phases *phases, struct buf *out);
