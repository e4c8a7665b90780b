#include "report/lanes.h"

#include <stdlib.h>

#include "base/memory.h"

static int compare(int64_t left, int64_t right) { return (left > right) - (left < right); }

static int by_session_and_start(const void *left, const void *right) {
    const struct request_record *one = &((const struct placed_request *)left)->record,
                                *other = &((const struct placed_request *)right)->record;
    return one->session != other->session     ? compare(one->session, other->session)
           : one->start_ns != other->start_ns ? compare(one->start_ns, other->start_ns)
                                              : compare(one->id, other->id);
}

struct ending_request {
    int64_t end_ns;
    size_t index;
};

static int by_end(const void *left, const void *right) {
    const struct ending_request *one = left, *other = right;
    return one->end_ns != other->end_ns ? compare(one->end_ns, other->end_ns)
                                        : compare((int64_t)one->index, (int64_t)other->index);
}

/* Each request takes the lane that has been free for longest. */
static void place(struct placed_request *items, size_t count) {
    struct ending_request *ends = alloc_zeroed(count, sizeof *ends), *next = ends;
    for (size_t i = 0; i < count; i++)
        ends[i] = (struct ending_request){lanes_end_ns(&items[i].record), i};
    qsort(ends, count, sizeof *ends, by_end);
    int64_t lanes = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_free = next->index < i && next->end_ns <= items[i].record.start_ns;
        items[i].lane = is_free ? items[next++->index].lane : lanes++;
    }
    free(ends);
}

struct lanes lanes_of(const struct point_recording *point) {
    struct lanes lanes = {alloc_zeroed(point->requests.count + 1, sizeof *lanes.items), 0};
    FOR_EACH_REQUEST (request, point)
        lanes.items[lanes.count++].record = *request;
    qsort(lanes.items, lanes.count, sizeof *lanes.items, by_session_and_start);
    for (size_t first = 0, end = 0; first < lanes.count; first = end) {
        while (end < lanes.count &&
               lanes.items[end].record.session == lanes.items[first].record.session)
            end++;
        place(lanes.items + first, end - first);
    }
    return lanes;
}
