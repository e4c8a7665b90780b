#include "recording/segment_log.h"

#include <stdlib.h>

#include "base/memory.h"

struct histogram *segment_log_itl(struct segment_log *log, size_t segment) {
    if (!log->itl[segment])
        log->itl[segment] = alloc_zeroed(1, sizeof(struct histogram));
    return log->itl[segment];
}

void segment_log_fini(struct segment_log *log) {
    for (size_t i = 0; i < MOST_SEGMENTS; i++)
        free(log->itl[i]);
    free(log->crossings);
}
