/* A comparison for people and for CI. */
#pragma once

#include "base/buf.h"
#include "gate/comparison.h"

/* `format` is table, markdown, junit or json. */
void gate_text_write(const struct comparison *comparison, const char *format, struct buf *out);
/* The last line of the table. The caller frees it. */
char *gate_headline(const struct comparison *comparison);
