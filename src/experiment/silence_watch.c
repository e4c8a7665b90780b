#include "experiment/silence_watch.h"

#include "base/clock.h"

static void note(void *context, int64_t ordinal, const struct request_record *request) {
    struct silence_watch *watch = context;
    if (request->outcome == OUTCOME_OK)
        watch->heard_ns = max_i64(watch->heard_ns, request->done_ns);
    if (watch->inner.note)
        watch->inner.note(watch->inner.context, ordinal, request);
}

static enum watch_answer judge(void *context, const struct watch_view *view) {
    struct silence_watch *watch = context;
    const struct flight *flight = TAILQ_FIRST(view->flights);
    int64_t asked_ns = flight ? flight->start_ns : view->now_ns;
    TAILQ_FOREACH (flight, view->flights, place)
        watch->heard_ns = max_i64(watch->heard_ns, flight->last_ns);
    watch->silent_ns = view->now_ns - max_i64(watch->heard_ns, asked_ns);
    if (watch->silent_ns > watch->limit_ns)
        return WATCH_ABANDON;
    return watch->inner.judge ? watch->inner.judge(watch->inner.context, view) : WATCH_GO_ON;
}

struct point_watcher silence_watch_begin(struct silence_watch *watch, struct point_watcher inner,
                                         int64_t limit_ns) {
    *watch = (struct silence_watch){inner, .limit_ns = limit_ns};
    return (struct point_watcher){note, judge, watch, !inner.note && !inner.judge};
}
