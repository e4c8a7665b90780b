/* What the text of a run says about the classes of a mix. Each function does nothing without one.
 */
#pragma once

#include "analysis/curve.h"
#include "report/table.h"

/* "25% of requests, 8000~3000 in, 64 out, legal-lora". */
void mix_text_add_class(const struct run_setup *setup, const struct point_spec *spec, size_t index,
                        struct buf *out);
/* The table with a row for each class at each load, and what each class is. */
void mix_text_write(const struct result *result, enum text_style style, struct buf *out);
/* " At concurrency 8, it was missed by the class rag." */
void mix_text_add_misses(const struct repeats *load, const struct point_rules *rules,
                         struct buf *out);
