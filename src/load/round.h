/* One round of a lock-step batch: when all of it was decoding, and the long prompt sent into it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct conductor;
struct worker;
struct stream;

struct round {
    int32_t number;   /* from 1; 0 if the load is no batch */
    int64_t decoding; /* requests that have had their first output */
    int64_t latest_first_ns;
    int64_t all_decoding_ns, first_end_ns; /* between these, every request was decoding */
    int64_t interfering_sent_ns, interfering_first_ns;
    int64_t start_weight;
    bool interference_is_due;
};

/* An intruder needs the whole round on one worker. */
void round_begin(struct conductor *conductor, const struct worker *worker);
void round_interfere_if_due(struct conductor *conductor, struct worker *worker, int64_t now_ns);
/* Only this takes the conductor's lock itself. */
void round_note_first_output(struct conductor *conductor, const struct stream *stream);
/* Also fills in the gaps of the stream's record that fell while all were decoding or, with an
 * intruder, that met its prefill. */
void round_note_end(struct round *round, struct stream *stream);
