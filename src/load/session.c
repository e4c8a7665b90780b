#include "load/session.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

static bool goes_before(const struct session *a, const struct session *b) {
    return a->ready_ns == b->ready_ns ? a->pause_number < b->pause_number
                                      : a->ready_ns < b->ready_ns;
}

int64_t sessions_next_ready_ns(const struct sessions *sessions) {
    return sessions->paused_count ? sessions->paused[0]->ready_ns : NEVER_NS;
}

static struct session *add_session(struct sessions *sessions) {
    /* The heap has room for all of them. */
    sessions->paused = make_room(sessions->paused, sessions->count, sizeof(struct session *));
    struct session *session = alloc_zeroed(1, sizeof *session);
    APPEND(sessions->all, sessions->count) = session; /* NOLINT(bugprone-sizeof-expression) */
    return session;
}

struct session *sessions_take(struct sessions *sessions, int64_t now_ns) {
    if (sessions_next_ready_ns(sessions) > now_ns)
        return add_session(sessions);
    struct session **heap = sessions->paused;
    size_t count = --sessions->paused_count, hole = 0;
    struct session *first = heap[0], *last = heap[count];
    for (size_t child = 1; child < count; hole = child, child = 2 * hole + 1) {
        if (child + 1 < count && goes_before(heap[child + 1], heap[child]))
            child++;
        if (goes_before(last, heap[child]))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = last;
    return first;
}

void sessions_pause(struct sessions *sessions, struct session *session, int64_t ready_ns) {
    struct session **heap = sessions->paused;
    session->ready_ns = ready_ns;
    session->pause_number = sessions->pauses++;
    size_t hole = sessions->paused_count++;
    for (; hole && goes_before(session, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = session;
}

void sessions_fini(struct sessions *sessions) {
    for (size_t i = 0; i < sessions->count; i++) {
        conversation_fini(&sessions->all[i]->conversation);
        free(sessions->all[i]);
    }
    free(sessions->all);
    free(sessions->paused);
}
