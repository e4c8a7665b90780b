/* What the rows of a data set share at their start, which production would serve from a cache. The
 * salt that keeps a prompt cold goes after that. */
#pragma once

#include "workload/dataset.h"

/* About a row. Offsets count from its start, and lie inside a text. */
struct opening {
    /* The end of what so many rows share that it is always cached, like a system prompt. */
    uint32_t standing_end;
    uint32_t shared_end; /* the end of what any other row shares, like a document asked twice */
    /* Fractions of the prompt's tokens: those always cached, and those an earlier row had too. */
    float standing_share, earlier_share;
};

/* One for each row, in the order in which they are sent; or NULL if no two share anything. The
 * caller frees them. */
struct opening *openings_of(const struct dataset *dataset);
