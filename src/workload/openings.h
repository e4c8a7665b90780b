/* What the rows of a data set share at their start, which production would serve from a cache. The
 * salt that keeps a prompt cold goes after that. */
#pragma once

#include "workload/dataset.h"

/* Of a row's first turn. Places count from the turn's start, and are within a text. */
struct opening {
    uint32_t standing_end; /* of what so many rows share that it is always cached, like a system
                              prompt */
    uint32_t shared_end;   /* of what any other row shares, like a document with two questions */
    /* Of the prompt's tokens: those that stand, and those that also an earlier row had. */
    float standing_share, earlier_share;
};

/* One for each row, in the order in which they are sent; or NULL if no two share anything. The
 * caller frees them. */
struct opening *openings_of(const struct dataset *dataset);
