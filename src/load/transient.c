#include "load/transient.h"

#include "base/clock.h"

enum { FEWEST_LATER_BATCHES = 4 };

static void double_batches(struct transient *transient) {
    struct transient doubled = {.doublings = transient->doublings + 1};
    for (int i = 0; i < TRANSIENT_BATCHES; i++) {
        for (int signal = 0; signal < TRANSIENT_SIGNALS; signal++) {
            doubled.batches[i / 2].sums[signal] += transient->batches[i].sums[signal];
            doubled.batches[i / 2].counts[signal] += transient->batches[i].counts[signal];
        }
    }
    *transient = doubled;
}

static void add(struct transient_batch *batch, enum transient_signal signal, int64_t span_ns,
                double count) {
    batch->sums[signal] += ns_to_s(span_ns);
    batch->counts[signal] += count;
}

void transient_add(struct transient *transient, int64_t ordinal,
                   const struct request_record *request) {
    if (request->outcome != OUTCOME_OK)
        return;
    while (ordinal >> transient->doublings >= TRANSIENT_BATCHES)
        double_batches(transient);
    struct transient_batch *batch = &transient->batches[ordinal >> transient->doublings];
    bool is_streamed = request->events > 1;
    int64_t wait_ns = (is_streamed ? request->first_ns : request->last_ns) - request->start_ns;
    int32_t tokens =
        is_streamed || request->output_tokens < 1 ? request->input_tokens : request->output_tokens;
    if (is_streamed && request->output_tokens > 1)
        add(batch, SIGNAL_TPOT, request->last_ns - request->first_ns, request->output_tokens - 1);
    add(batch, SIGNAL_WAIT, wait_ns, 1);
    add(batch, SIGNAL_WAIT_PER_TOKEN, wait_ns, fmax(tokens, 1));
}

/* Whether the first batches are slower than the later ones by `factor`, and by far more than those
 * differ among themselves. */
static bool starts_slowly(const struct transient *transient, enum transient_signal signal,
                          double factor, double least_excess_s) {
    double means[TRANSIENT_BATCHES], sum = 0, squares = 0, early_sum = 0;
    int count = 0;
    for (int i = 0; i < TRANSIENT_BATCHES; i++) {
        const struct transient_batch *batch = &transient->batches[i];
        if (!(batch->counts[signal] > 0))
            continue;
        double mean = means[count++] = batch->sums[signal] / batch->counts[signal];
        sum += mean;
        squares += mean * mean;
    }
    for (int early = 1; count - early >= FEWEST_LATER_BATCHES && 3 * early <= 2 * count; early++) {
        double moved = means[early - 1], later = count - early;
        early_sum += moved;
        sum -= moved;
        squares -= moved * moved;
        double mean = sum / later, deviation = sqrt(fmax(squares - sum * mean, 0) / (later - 1));
        double bound = factor * mean + fmax((4 + 16 / later) * deviation, least_excess_s);
        /* A stall that came after a sound start is the server's own behaviour, and must count. */
        if (early_sum / early > bound && means[0] > bound)
            return true;
    }
    return false;
}

bool transient_is_seen(const struct transient *transient, bool is_open_loop) {
    /* A request that meets another's prefill waits two or three times as long. */
    const double wait_factor = 4, whole_reply_factor = 1.25, least_wait_excess_s = 0.05;
    bool is_streamed = transient->batches[0].counts[SIGNAL_TPOT] > 0;
    double factor = is_streamed || is_open_loop ? wait_factor : whole_reply_factor;
    return starts_slowly(transient, SIGNAL_TPOT, is_open_loop ? 1.5 : 1.1, 0.0002) ||
           (starts_slowly(transient, SIGNAL_WAIT, factor, least_wait_excess_s) &&
            starts_slowly(transient, SIGNAL_WAIT_PER_TOKEN, factor, 0));
}
