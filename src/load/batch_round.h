/* One round of a lock-step batch: when all of it was decoding, and the long prompt that is sent
 * into it to interfere. */
#pragma once

#include "recording/request_record.h"

struct batch_round {
    int32_t number; /* from 1 */
    int64_t size, unsent;
    int64_t measured_size; /* a warm-up round may be larger */
    int64_t decoding;      /* requests that have had their first output */
    int64_t latest_first_ns;
    int64_t all_decoding_ns, first_end_ns; /* between these, every request was decoding */
    int64_t interfering_sent_ns, interfering_first_ns;
    int64_t start_token_estimate; /* the worker's, when the round began */
};

/* Whether the round is decoding steadily and has had no interfering request yet. It takes the token
 * estimate of one worker, so the whole round must be on that worker. */
bool batch_round_is_steady(const struct batch_round *round, int64_t token_estimate);
void batch_round_note_first_output(struct batch_round *round, const struct request_record *request,
                                   int64_t first_ns);
/* Also adds to the record its gaps that fell while all were decoding or, if a request interfered,
 * those that met that request's prefill. */
void batch_round_finish(struct batch_round *round, struct request_record *request,
                        const uint16_t *gap_buckets, int64_t gap_count);
