#include "load/slot.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

static bool goes_before(const struct slot *a, const struct slot *b) {
    return a->ready_ns == b->ready_ns ? a->pause_number < b->pause_number
                                      : a->ready_ns < b->ready_ns;
}

int64_t slots_next_ready_ns(const struct slots *slots) {
    return slots->paused_count ? slots->paused[0]->ready_ns : NEVER_NS;
}

struct slot *slots_add(struct slots *slots) {
    struct slot *slot = slots->spare;
    if (slot) {
        slots->spare = slot->next_spare;
        return slot;
    }
    /* The heap has room for all of them. */
    slots->paused = make_room(slots->paused, slots->count, sizeof(struct slot *));
    slot = alloc_zeroed(1, sizeof *slot);
    APPEND(slots->all, slots->count) = slot; /* NOLINT(bugprone-sizeof-expression) */
    return slot;
}

struct slot *slots_take(struct slots *slots, int64_t now_ns) {
    if (!slots->paused_count || slots->paused[0]->ready_ns > now_ns)
        return slots_add(slots);
    struct slot **heap = slots->paused;
    size_t count = --slots->paused_count, hole = 0;
    struct slot *first = heap[0], *last = heap[count];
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

static void push(struct slots *slots, struct slot *slot) {
    struct slot **heap = slots->paused;
    size_t hole = slots->paused_count++;
    for (; hole && goes_before(slot, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = slot;
}

void slots_pause(struct slots *slots, struct slot *slot, int64_t ready_ns) {
    slot->ready_ns = ready_ns;
    slot->pause_number = slots->pauses++;
    push(slots, slot);
}

void slots_spare(struct slots *slots, struct slot *slot) {
    slot->session = NULL;
    slot->is_primer = slot->needs_no_reply = false;
    slot->next_spare = slots->spare;
    slots->spare = slot;
}

void slots_drop(struct slots *slots, const struct session *session) {
    size_t count = slots->paused_count;
    slots->paused_count = 0;
    for (size_t i = 0; i < count; i++)
        (!session || slots->paused[i]->session == session ? slots_spare : push)(slots,
                                                                                slots->paused[i]);
}

void slots_hasten(struct slots *slots, const struct session *session, int64_t latest_ns) {
    size_t count = slots->paused_count;
    int64_t first_ns = NEVER_NS;
    for (size_t i = 0; i < count; i++)
        if (!session || slots->paused[i]->session == session)
            first_ns = min_i64(first_ns, slots->paused[i]->ready_ns);
    if (first_ns <= latest_ns)
        return;
    slots->paused_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!session || slots->paused[i]->session == session)
            slots->paused[i]->ready_ns -= first_ns - latest_ns;
        push(slots, slots->paused[i]);
    }
}

void slots_fini(struct slots *slots) {
    for (size_t i = 0; i < slots->count; i++)
        free(slots->all[i]);
    free(slots->all);
    free(slots->paused);
}
