#include "analysis/request_spans.h"

#include "base/clock.h"

static void add(struct request_spans *spans, const char *name, int64_t from_ns, int64_t to_ns,
                bool is_servers) {
    if (to_ns > from_ns)
        spans->items[spans->count++] = (struct request_span){name, from_ns, to_ns, is_servers};
}

/* Below 0 if the server did not say, or said more than there is room for. */
static int64_t timing_ns(const struct request_record *request, enum timing timing,
                         int64_t room_ns) {
    double duration_ns = 1e6 * request->timings.values[timing];
    return duration_ns >= 0 && duration_ns <= (double)room_ns ? llround(duration_ns) : -1;
}

/* From the sending to the first token. */
static void add_wait(struct request_spans *spans, const struct request_record *request,
                     int64_t token_ns) {
    int64_t prefill_ns = timing_ns(request, TIMING_PREFILL_MS, token_ns - request->sent_ns);
    if (prefill_ns < 0) {
        add(spans, "queue + prefill", request->sent_ns, token_ns, false);
        return;
    }
    int64_t begun_ns = token_ns - prefill_ns,
            queue_ns = timing_ns(request, TIMING_QUEUE_MS, begun_ns - request->sent_ns);
    if (queue_ns < 0)
        add(spans, "before prefill", request->sent_ns, begun_ns, false);
    else
        add(spans, "queue", begun_ns - queue_ns, begun_ns, true);
    add(spans, "prefill", begun_ns, token_ns, true);
}

struct request_spans request_spans_of(const struct request_record *request, bool is_buffered) {
    struct request_spans spans = {0};
    int64_t sent_ns = request->sent_ns, first_ns = request->first_ns, last_ns = request->last_ns;
    add(&spans, "client wait", request->start_ns, sent_ns ? sent_ns : request->done_ns, false);
    if (!sent_ns)
        return spans;
    if (!first_ns && request->outcome != OUTCOME_OK) {
        add(&spans, "no output", sent_ns, request->done_ns, false);
        return spans;
    }
    /* With several choices, or a tool that the server ran, there is no one decode. */
    bool is_plain = record_choices(request) == 1 && !request->has_other_steps;
    bool shows_first_token =
        first_ns && !is_buffered && request->hidden_tokens <= 0 && request->first_event_tokens <= 1;
    int64_t decode_ns = timing_ns(request, TIMING_DECODE_MS, last_ns - sent_ns);
    if (is_plain && shows_first_token) {
        add_wait(&spans, request, first_ns);
        add(&spans, "decode", first_ns, last_ns, false);
    } else if (is_plain && decode_ns >= 0) {
        add_wait(&spans, request, last_ns - decode_ns);
        add(&spans, "decode", last_ns - decode_ns, last_ns, true);
    } else if (first_ns) {
        add(&spans, "until first output", sent_ns, first_ns, false);
        add(&spans, "output", first_ns, last_ns, false);
    } else {
        add(&spans, "whole reply", sent_ns, last_ns, false);
    }
    if (request->outcome != OUTCOME_OK)
        add(&spans, "no output", last_ns, request->done_ns, false);
    return spans;
}
