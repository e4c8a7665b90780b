/* What only the streams show of a rate plan's segments: when each token came, and the gaps. */
#pragma once

#include "base/histogram.h"
#include "recording/rate_plan.h"

/* A part of a reply that did not arrive within one segment. */
struct crossing {
    int64_t id; /* of the request */
    int32_t segment;
    double share; /* of its output, that arrived in that segment */
};

/* Zeroed, it is empty. Segments count from 0. */
struct segment_log {
    struct histogram *itl[MOST_SEGMENTS]; /* by when the request was due; NULL if it has no gaps */
    struct crossing *crossings;
    size_t crossing_count;
};

/* Makes it if it is missing. */
struct histogram *segment_log_itl(struct segment_log *log, size_t segment);
/* Call it once all crossings are there. */
void segment_log_sort(struct segment_log *log);
/* A request's crossings, in the order of their segments. */
const struct crossing *segment_log_find(const struct segment_log *log, int64_t id, size_t *count);
void segment_log_fini(struct segment_log *log);
