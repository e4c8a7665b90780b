/* The Prometheus text format, read in place. */
#pragma once

#include "base/buf.h"

struct series {
    struct span name;
    struct span labels; /* what is between the braces */
    double value;
};

/* Takes the next sample off `page`. Comments and lines that make no sense are passed over. */
bool prometheus_next(struct span *page, struct series *series);
/* Copies a label's value, unescaped and cut to fit. False, with `text` empty, if it is absent. */
bool prometheus_label(const struct series *series, const char *name, char *text, size_t size);
