/* A comment on a pull request: a heading, what matters, and the rest folded. */
#pragma once

#include "base/buf.h"

struct comment_part {
    const char *summary; /* the fold's label, in our own words; NULL for a part in plain view */
    struct buf markdown; /* paragraphs and tables, as table.h writes them */
};

/* Writes the parts that are not empty, and frees them. `heading` stays text, on one line.
 * The whole fits GitHub's limit: later parts are cut first, and each says what it lost. */
void comment_write(const char *heading, struct comment_part *parts, size_t count, struct buf *out);
