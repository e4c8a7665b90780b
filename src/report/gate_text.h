/* A comparison for people and for CI. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/* `format` is table, markdown, junit or json. */
void gate_text_write(const json_t *comparison, const char *format, struct buf *out);
