#include "load/batch_round.h"

#include "base/clock.h"
#include "base/histogram.h"

bool batch_round_is_steady(const struct batch_round *round, int64_t token_estimate) {
    enum { TOKENS_PER_REQUEST = 8 };
    return !round->interfering_sent_ns && round->all_decoding_ns && !round->first_end_ns &&
           token_estimate - round->start_token_estimate >= TOKENS_PER_REQUEST * round->decoding;
}

void batch_round_note_first_output(struct batch_round *round, const struct request_record *request,
                                   int64_t first_ns) {
    if (request->interferes) {
        round->interfering_first_ns = first_ns;
        return;
    }
    round->latest_first_ns = max_i64(round->latest_first_ns, first_ns);
    if (++round->decoding == round->measured_size && !round->first_end_ns)
        round->all_decoding_ns = round->latest_first_ns;
}

void batch_round_finish(struct batch_round *round, struct request_record *request,
                        const uint16_t *gap_buckets, int64_t gap_count) {
    if (request->interferes)
        return;
    if (!round->first_end_ns)
        round->first_end_ns = request->last_ns ? request->last_ns : request->done_ns;
    /* Gaps are kept to within 0.05%, so the last one is allowed to end that much late. */
    int64_t until_ns = round->first_end_ns + (round->first_end_ns - request->first_ns) / 2000;
    int64_t at_ns = request->first_ns;
    for (int64_t i = 0; round->all_decoding_ns && i < gap_count; i++) {
        int64_t gap_ns = histogram_bucket_ns(gap_buckets[i]);
        bool all_decoded = at_ns >= round->all_decoding_ns && at_ns + gap_ns <= until_ns;
        bool met_interference =
            at_ns + gap_ns > round->interfering_sent_ns &&
            (!round->interfering_first_ns || at_ns < round->interfering_first_ns);
        if (round->interfering_sent_ns ? met_interference : all_decoded) {
            request->together_ns += gap_ns;
            request->together_gaps++;
        }
        at_ns += gap_ns;
    }
}
