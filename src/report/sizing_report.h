/* A fleet's size, in words and as JSON. */
#pragma once

#include <jansson.h>

#include "analysis/sizing.h"
#include "base/buf.h"

/* Appends a few sentences, on one line. */
void sizing_add_text(const struct sizing *sizing, struct buf *out);
json_t *sizing_to_json(const struct sizing *sizing);
