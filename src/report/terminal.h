/* A result as one compact table with its findings beneath, in plain text. */
#pragma once

#include "analysis/result.h"
#include "report/table.h"

void terminal_write_result(const struct result *result, enum text_style style, struct buf *out);
