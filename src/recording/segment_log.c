#include "recording/segment_log.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/sorted.h"

struct histogram *segment_log_itl(struct segment_log *log, size_t segment) {
    if (!log->itl[segment])
        log->itl[segment] = alloc_zeroed(1, sizeof(struct histogram));
    return log->itl[segment];
}

static int by_request_and_segment(const void *first, const void *second) {
    const struct crossing *one = first, *other = second;
    return one->id != other->id ? (one->id > other->id) - (one->id < other->id)
                                : one->segment - other->segment;
}

void segment_log_sort(struct segment_log *log) {
    if (log->crossing_count)
        qsort(log->crossings, log->crossing_count, sizeof *log->crossings, by_request_and_segment);
}

const struct crossing *segment_log_find(const struct segment_log *log, int64_t id, size_t *count) {
    size_t low = COUNT_BELOW(log->crossings, log->crossing_count, id, id);
    size_t high = low;
    while (high < log->crossing_count && log->crossings[high].id == id)
        high++;
    *count = high - low;
    return *count ? &log->crossings[low] : NULL;
}

void segment_log_fini(struct segment_log *log) {
    for (size_t i = 0; i < MOST_SEGMENTS; i++)
        free(log->itl[i]);
    free(log->crossings);
}
