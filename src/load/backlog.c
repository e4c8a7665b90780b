#include "load/backlog.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"

void backlog_note_life(struct backlog *backlog, int64_t life_ns) {
    double weight = backlog->recent_life_ns > 0 ? 0.125 : 1;
    backlog->recent_life_ns += ((double)life_ns - backlog->recent_life_ns) * weight;
}

static double growth_per_ns(const struct backlog_mark *from) {
    return (double)(from[1].open - from[0].open) / (double)(from[1].at_ns - from[0].at_ns);
}

bool backlog_keeps_growing(struct backlog *backlog, struct backlog_mark now, double arrival_shape) {
    struct backlog_mark *first = backlog->marks, *last = &backlog->marks[BACKLOG_MARKS - 1];
    /* Any backlog grows for one request's life, so marks are at least that far apart. */
    int64_t spacing_ns = max_i64(NS_PER_S, llround(backlog->recent_life_ns));
    if (backlog->recent_life_ns <= 0 || (backlog->count && now.at_ns - last->at_ns < spacing_ns))
        return false;
    memmove(first, first + 1, (BACKLOG_MARKS - 1) * sizeof *first);
    *last = now;
    if (++backlog->count < BACKLOG_MARKS)
        return false;
    for (const struct backlog_mark *mark = first; mark < last; mark++)
        if (growth_per_ns(mark) <= 0)
            return false;
    /* A batching server slows as it fills, so its backlog climbs, ever more gently, to a level. */
    bool settling = growth_per_ns(last - 1) < 0.75 * growth_per_ns(first);
    /* At capacity the backlog is a random walk; even constant arrivals meet uneven service. */
    double variance = (double)(last->arrived - first->arrived) * fmax(1 / arrival_shape, 0.25);
    return !settling && (double)(last->open - first->open) > fmax(10, 4 * sqrt(variance));
}
