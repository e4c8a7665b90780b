#include "load/round.h"

#include "load/worker.h"

void round_begin(struct conductor *conductor, const struct worker *worker) {
    conductor->round =
        (struct round){.number = conductor->round.number + 1,
                       .start_weight = worker->weight,
                       .interference_is_due = conductor->point->spec.interfering_tokens > 0};
}

void round_interfere_if_due(struct conductor *conductor, struct worker *worker, int64_t now_ns) {
    enum { TOKENS_BEFORE_INTRUDER = 8 };
    struct round *round = &conductor->round;
    if (!round->interference_is_due || !round->all_decoding_ns || round->first_end_ns ||
        worker->weight - round->start_weight < TOKENS_BEFORE_INTRUDER * round->decoding)
        return;
    round->interference_is_due = false;
    round->interfering_sent_ns = now_ns;
    /* It is not one of the measured requests, whose figures show what it did to them. */
    struct request_record request = conductor_draw(conductor, STAGE_COOLDOWN);
    request.asked_input_tokens = conductor->point->spec.interfering_tokens;
    request.asked_output_tokens = 1;
    request.round = round->number;
    request.interferes = true;
    conductor->course.open++;
    worker_send(worker, &request, now_ns);
}

void round_note_first_output(struct conductor *conductor, const struct stream *stream) {
    struct round *round = &conductor->round;
    if (stream->record.interferes) {
        round->interfering_first_ns = stream->reply.first_ns;
        return;
    }
    uv_mutex_lock(&conductor->lock);
    round->latest_first_ns = max_i64(round->latest_first_ns, stream->reply.first_ns);
    if (++round->decoding == conductor->streams && !round->first_end_ns)
        round->all_decoding_ns = round->latest_first_ns;
    uv_mutex_unlock(&conductor->lock);
}

void round_note_end(struct round *round, struct stream *stream) {
    struct request_record *record = &stream->record;
    if (record->interferes)
        return;
    if (!round->first_end_ns)
        round->first_end_ns = record->last_ns ? record->last_ns : record->done_ns;
    /* Gaps are kept to within 0.05%, so the last one is allowed to end that much late. */
    int64_t until_ns = round->first_end_ns + (round->first_end_ns - record->first_ns) / 2000,
            at_ns = record->first_ns;
    const struct sequence *sequence = stream->reply.sequences;
    for (int64_t i = 0; round->all_decoding_ns && i < sequence->gaps.count; i++) {
        int64_t gap_ns = histogram_bucket_ns(sequence->gap_buckets[i]);
        bool met_interference =
            at_ns + gap_ns > round->interfering_sent_ns &&
            (!round->interfering_first_ns || at_ns < round->interfering_first_ns);
        if (round->interfering_sent_ns
                ? met_interference
                : at_ns >= round->all_decoding_ns && at_ns + gap_ns <= until_ns) {
            record->together_ns += gap_ns;
            record->together_gaps++;
        }
        at_ns += gap_ns;
    }
}
