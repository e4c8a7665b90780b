#include "analysis/stalls.h"

#include <stdlib.h>

#include "analysis/stats.h"
#include "base/memory.h"

#define LEAST_STALL_NS (250 * NS_PER_MS)

/* A moment at which the counts of requests change. */
struct change {
    int64_t at_ns;
    uint16_t replica;
    int8_t waiting, decoding, paused, own;
    bool is_output;
};

struct changes {
    struct change *items;
    size_t count;
};

static void add_changes(struct changes *all, const struct request_record *request) {
    size_t first = all->count;
    int64_t served_ns = record_first_output_ns(request);
    /* A single gap has no other to be held against, so it is never recorded as a pause. */
    int8_t decodes = (int8_t)(request->first_ns && request->events > 2 * record_choices(request));
    APPEND(all->items, all->count) = (struct change){request->sent_ns, .waiting = 1};
    APPEND(all->items, all->count) =
        (struct change){served_ns ? served_ns : request->done_ns, .waiting = -1,
                        .decoding = decodes, .is_output = served_ns > 0};
    if (request->first_ns)
        APPEND(all->items, all->count) =
            (struct change){request->last_ns, .decoding = (int8_t)-decodes, .is_output = true};
    for (size_t i = 0; decodes && i < record_pause_count(request); i++) {
        int64_t from_ns = request->start_ns + request->pauses[i].after_ns;
        int8_t own = (int8_t)record_pause_is_own(request, i);
        APPEND(all->items, all->count) =
            (struct change){from_ns, .paused = 1, .own = own, .is_output = true};
        APPEND(all->items, all->count) =
            (struct change){from_ns + request->pauses[i].length_ns, .paused = -1,
                            .own = (int8_t)-own, .is_output = true};
    }
    while (first < all->count)
        all->items[first++].replica = request->replica;
}

static int by_replica_and_time(const void *left, const void *right) {
    const struct change *a = left, *b = right;
    return a->replica != b->replica ? a->replica - b->replica
                                    : (a->at_ns > b->at_ns) - (a->at_ns < b->at_ns);
}

static int64_t wait_ns(const struct request_record *request) {
    int64_t served_ns = record_first_output_ns(request);
    return request->sent_ns ? (served_ns ? served_ns : request->done_ns) - request->sent_ns : 0;
}

/* How long a silence must be if no request is decoding, since a prefill is silent too. NEVER_NS if
 * no request waited as long. */
static int64_t least_silent_wait_ns(const struct point_recording *point, int64_t longest_ns) {
    if (longest_ns < LEAST_STALL_NS)
        return NEVER_NS;
    double *waits_ns = resize(NULL, point->requests.count, sizeof *waits_ns);
    size_t count = 0;
    FOR_EACH_REQUEST (request, point)
        if (request->outcome == OUTCOME_OK)
            waits_ns[count++] = (double)wait_ns(request);
    stats_sort(waits_ns, count);
    double least_ns = count ? PAUSE_FACTOR * stats_quantile(waits_ns, count, 0.5) : INFINITY;
    free(waits_ns);
    return least_ns <= (double)longest_ns ? llround(least_ns) : NEVER_NS;
}

static void keep(struct stalls *stalls, struct stall stall) {
    stalls->found++;
    APPEND(stalls->items, stalls->count) = stall;
    if (stalls->count <= MOST_STALLS)
        return;
    size_t shortest = 0;
    for (size_t i = 1; i < stalls->count; i++)
        if (period_ns(stalls->items[i].period) < period_ns(stalls->items[shortest].period))
            shortest = i;
    stalls->items[shortest] = stalls->items[--stalls->count];
}

/* One replica's requests at a moment. */
struct sweep {
    int64_t silent_since_ns;
    int32_t waiting, decoding, paused, own;
    uint16_t replica;
    bool has_served; /* before that, the point is only starting */
};

static void end_silence(const struct sweep *now, int64_t at_ns, int64_t least_wait_ns,
                        const struct point_recording *point, struct stalls *stalls) {
    int64_t silence_ns = at_ns - now->silent_since_ns;
    bool holds_all = now->decoding ? now->paused == now->decoding
                                   : now->waiting > 1 && silence_ns >= least_wait_ns;
    if (now->has_served && holds_all && silence_ns >= LEAST_STALL_NS)
        keep(stalls,
             (struct stall){{now->silent_since_ns, at_ns},
                            now->paused,
                            now->waiting,
                            now->replica,
                            .is_own = now->decoding ? 2 * now->own >= now->paused
                                                    : point->lateness.max_ns > silence_ns / 2});
}

static void sweep(struct changes changes, int64_t least_wait_ns,
                  const struct point_recording *point, struct stalls *stalls) {
    struct sweep now = {0};
    for (size_t i = 0; i < changes.count; i++) {
        const struct change *change = &changes.items[i];
        if (change->replica != now.replica)
            now = (struct sweep){.replica = change->replica};
        if (change->is_output)
            end_silence(&now, change->at_ns, least_wait_ns, point, stalls);
        if (change->is_output || !(now.waiting + now.decoding))
            now.silent_since_ns = change->at_ns;
        now.has_served |= change->is_output;
        now.waiting += change->waiting;
        now.decoding += change->decoding;
        now.paused += change->paused;
        now.own += change->own;
    }
}

static int by_start(const void *left, const void *right) {
    int64_t a = ((const struct stall *)left)->period.from_ns,
            b = ((const struct stall *)right)->period.from_ns;
    return (a > b) - (a < b);
}

struct stalls stalls_of(const struct point_recording *point, const struct devices *devices) {
    struct stalls stalls = {0};
    int64_t longest_wait_ns = 0, longest_gap_ns = 0;
    FOR_EACH_REQUEST (request, point) {
        longest_wait_ns = max_i64(longest_wait_ns, wait_ns(request));
        if (record_pause_count(request))
            longest_gap_ns = max_i64(longest_gap_ns, request->longest_gap_ns);
    }
    int64_t least_wait_ns = least_silent_wait_ns(point, longest_wait_ns);
    if (longest_gap_ns < LEAST_STALL_NS && least_wait_ns == NEVER_NS)
        return stalls;
    struct changes changes = {0};
    FOR_EACH_REQUEST (request, point)
        if (request->sent_ns)
            add_changes(&changes, request);
    if (changes.count)
        qsort(changes.items, changes.count, sizeof *changes.items, by_replica_and_time);
    sweep(changes, least_wait_ns, point, &stalls);
    free(changes.items);
    if (!stalls.count)
        return stalls;
    qsort(stalls.items, stalls.count, sizeof *stalls.items, by_start);
    struct surroundings surroundings = surroundings_of(point, devices);
    for (struct stall *stall = stalls.items; stall < stalls.items + stalls.count; stall++)
        stall->meanwhile = meanwhile_of(&surroundings, stall->period, stall->replica, 0);
    surroundings_fini(&surroundings);
    return stalls;
}
