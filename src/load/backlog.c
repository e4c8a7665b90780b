#include "load/backlog.h"

#include <math.h>

#include "base/clock.h"

enum { FEWEST_MARKS = 8 };

static bool add_mark(struct backlog *backlog, struct backlog_mark now) {
    if (!backlog->spacing_ns)
        backlog->spacing_ns = NS_PER_S / 2;
    if (backlog->count &&
        now.at_ns - backlog->marks[backlog->count - 1].at_ns < backlog->spacing_ns)
        return false;
    if (backlog->count == BACKLOG_MARKS) {
        backlog->count = 0;
        for (int i = 0; i < BACKLOG_MARKS; i += 2)
            backlog->marks[backlog->count++] = backlog->marks[i];
        backlog->spacing_ns *= 2;
    }
    backlog->marks[backlog->count++] = now;
    return true;
}

/* Any backlog grows at first, so only the last two quarters of the time are compared. */
static bool keeps_growing(const struct backlog *backlog, double arrival_shape) {
    const struct backlog_mark *marks = backlog->marks;
    int quarter = backlog->count / 4, last = backlog->count - 1;
    return backlog_keeps_growing(
        (struct backlog_mark[]){marks[last - 2 * quarter], marks[last - quarter], marks[last]},
        arrival_shape, backlog->offered_per_s);
}

static double mean_size(const struct backlog *backlog, int from, int to) {
    double sum = 0;
    for (int i = from; i < to; i++)
        sum += (double)(backlog->marks[i].arrived - backlog->marks[i].finished);
    return sum / (to - from);
}

/* The requests in flight vary by their square root even where none queues. */
static bool has_levelled_off(const struct backlog *backlog) {
    int count = backlog->count, third = count / 3;
    double before = mean_size(backlog, count - 2 * third, count - third);
    return mean_size(backlog, count - third, count) - before <=
           fmax(1 + sqrt(before), 0.05 * before);
}

bool backlog_detect_growth(struct backlog *backlog, struct backlog_mark now, double arrival_shape) {
    if (!add_mark(backlog, now) || backlog->count < FEWEST_MARKS)
        return false;
    struct queue_verdict queue = queueing_judge(&backlog->queueing, backlog->offered_per_s);
    bool overloaded = queue.is_over_capacity || keeps_growing(backlog, arrival_shape);
    backlog->is_settled = !overloaded && !queue.may_be_overloaded && has_levelled_off(backlog);
    struct backlog_mark middle = backlog->marks[backlog->count / 2];
    backlog->is_saturated =
        overloaded && now.finished - middle.finished < (now.arrived - middle.arrived) / 2;
    if (!overloaded)
        return false;
    /* Ending a sound point is the worse mistake, so it must look so again, after twice as long. */
    int64_t elapsed_ns = now.at_ns - backlog->marks[0].at_ns;
    if (!backlog->suspected_after_ns)
        backlog->suspected_after_ns = elapsed_ns;
    return elapsed_ns >= backlog->suspected_after_ns * 2;
}
