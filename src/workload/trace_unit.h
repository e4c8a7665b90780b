/* The unit of a JSON trace's times. Mooncake's are ms; Bailian's and GuideLLM's, seconds. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* What the rows show, in their own unit. */
struct trace_times {
    double least, most;
    size_t rows;
    bool has_fractions, has_points; /* a time such as 1.5; one written with a point, even 1.0 */
    bool has_blocks, is_bailian;
};

/* From "s", "ms", "us" or "ns"; 0 for any other. */
double trace_unit_ns(const char *name);
/* The name of the unit in which this is a Unix time of our century, or NULL. */
const char *trace_unit_of_unix(double time);
/* The unit's name. NULL if the times are plausible in two units, or in none. */
const char *trace_unit_of(const struct trace_times *times, struct error *err);
