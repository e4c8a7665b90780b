/* A comparison as a comment on a pull request. */
#pragma once

#include "base/buf.h"
#include "gate/comparison.h"

void gate_markdown_write(const struct comparison *comparison, struct buf *out);
