#include "recording/timeline.h"

#include "base/clock.h"

void timeline_init(struct timeline *timeline, int64_t start_ns) {
    *timeline = (struct timeline){.start_ns = start_ns, .bucket_ns = NS_PER_S / 128};
}

static void widen(struct timeline *timeline) {
    for (int i = 0, pair = 0; i < TIMELINE_BUCKETS; i++, pair += 2)
        timeline->tokens[i] =
            pair < TIMELINE_BUCKETS ? timeline->tokens[pair] + timeline->tokens[pair + 1] : 0;
    timeline->bucket_ns *= 2;
    timeline->used = (timeline->used + 1) / 2;
}

void timeline_add(struct timeline *timeline, int64_t at_ns, double tokens) {
    int64_t since_start_ns = max_i64(at_ns - timeline->start_ns, 0);
    while (since_start_ns >= timeline->bucket_ns * TIMELINE_BUCKETS)
        widen(timeline);
    int bucket = (int)(since_start_ns / timeline->bucket_ns);
    timeline->tokens[bucket] += tokens;
    if (bucket >= timeline->used)
        timeline->used = bucket + 1;
}

void timeline_merge(struct timeline *into, const struct timeline *other) {
    while (into->bucket_ns < other->bucket_ns)
        widen(into);
    for (int i = 0; i < other->used; i++)
        timeline_add(into, other->start_ns + i * other->bucket_ns + other->bucket_ns / 2,
                     other->tokens[i]);
}
