#include "load/overlap.h"

#include "base/clock.h"

#define SHORTEST_TAIL_NS (5 * NS_PER_MS)

enum { SURE_HELD_UP = 2 };

/* With the probe's tail, streams first overlap in the warm-up. One sample is rough, so it counts
 * only if it is well above the limit. */
struct recent_replies recent_replies_of_probe(int64_t tail_ns) {
    return (struct recent_replies){.tail_ns = tail_ns > 3 * SHORTEST_TAIL_NS ? tail_ns : 0};
}

void recent_replies_add(struct recent_replies *recent, const struct request_record *request,
                        int64_t finish_reason_ns) {
    int64_t first_ns = record_first_output_ns(request);
    int64_t tail_ns = finish_reason_ns ? request->done_ns - finish_reason_ns : 0;
    ewma_add(&recent->ttft_ns, first_ns - request->sent_ns);
    ewma_add(&recent->latency_ns, request->done_ns - request->sent_ns);
    recent->tail_ns += (tail_ns - recent->tail_ns) / 2; /* quickly, since a warm-up is short */
}

/* A gateway may hold a request's slot until its very end. It then refuses the next request, or
 * makes it wait for the whole tail, and the streams must not overlap after all. */
bool overlap_begin(struct overlap *overlap, const struct recent_replies *recent, int64_t sent_ns,
                   int64_t first_ns, int64_t finish_reason_ns) {
    int64_t ttft_ns = first_ns - sent_ns;
    if (recent->tail_ns <= max_i64(SHORTEST_TAIL_NS, recent->latency_ns / 100))
        return false;
    if (!overlap->began_ns) {
        overlap->began_ns = finish_reason_ns;
        overlap->ttft_before_ns = max_i64(ttft_ns, recent->ttft_ns);
    } else if (overlap->held_up < SURE_HELD_UP && sent_ns >= overlap->began_ns) {
        bool is_delayed = 3 * (ttft_ns - overlap->ttft_before_ns) > 2 * recent->tail_ns;
        overlap->held_up = is_delayed ? overlap->held_up + 1 : 0;
    }
    if (overlap->held_up >= SURE_HELD_UP)
        return false;
    overlap->replies++;
    return true;
}

void overlap_finish(struct overlap *overlap, const struct request_record *request) {
    if (request->outcome == OUTCOME_REFUSED && overlap->began_ns)
        overlap->held_up = SURE_HELD_UP;
    overlap->replies -= request->overlapped;
}

int64_t overlap_freed_streams(const struct overlap *overlap) {
    return overlap->held_up < SURE_HELD_UP ? overlap->replies : 0;
}
