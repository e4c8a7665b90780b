/* Output tokens over time, in a bounded number of buckets that widen as a point goes on. */
#pragma once

#include <stdint.h>

enum { TIMELINE_BUCKETS = 512 };

struct timeline {
    int64_t start_ns, bucket_ns;
    int used;
    double tokens[TIMELINE_BUCKETS];
};

void timeline_init(struct timeline *timeline, int64_t start_ns);
void timeline_add(struct timeline *timeline, int64_t at_ns, double tokens);
void timeline_merge(struct timeline *into, const struct timeline *other);
