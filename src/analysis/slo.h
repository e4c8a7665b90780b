/* The latencies that a request must keep to. The terms are the columns of the view IN_SLO. */
#pragma once

#include "analysis/views.h"
#include "base/buf.h"

struct slo {
    int64_t limits_ns[FIGURE_COUNT]; /* by the term's `index`; 0 for none */
};

/* False if no term has this name, the term has a limit already, or `limit_ns` is not above 0. */
bool slo_set_limit(struct slo *slo, struct span name, int64_t limit_ns);
bool slo_is_set(const struct slo *slo);
bool slo_needs_streaming(const struct slo *slo);
/* Appends "ttft=500ms,e2e=2000ms", which --slo takes. */
void slo_add_text(const struct slo *slo, struct buf *out);
/* Appends "ttft 500 ms, e2e 2000 ms". */
void slo_add_prose(const struct slo *slo, struct buf *out);
/* Appends every term's name, as in "a, b and c". */
void slo_add_term_names(struct buf *out);
