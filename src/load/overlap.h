/* A gateway that counts tokens or writes a log may send a reply's usage long after its last token.
 * A stream that waited out this tail would leave the server with less load than was asked for, so
 * it overlaps: it sends again at the finish reason. */
#pragma once

#include "recording/request_record.h"

/* Moving averages over one worker's successful requests. */
struct recent_replies {
    int64_t ttft_ns, latency_ns;
    int64_t tail_ns; /* from the finish reason to the end of the reply */
};

/* One worker's. Zeroed, no stream has overlapped. */
struct overlap {
    int64_t began_ns, ttft_before_ns;
    int64_t replies; /* that are in their tails, and whose streams have gone on */
    int held_up;     /* requests in a row that an overlap delayed */
};

/* An exponentially weighted moving average, which starts at its first sample. */
static inline void ewma_add(int64_t *average, int64_t sample) {
    *average += *average ? (sample - *average) / 32 : sample;
}

struct recent_replies recent_replies_of_probe(int64_t tail_ns);
void recent_replies_add(struct recent_replies *recent, const struct request_record *request,
                        int64_t finish_reason_ns);
/* Takes note of a finish reason, and returns whether its stream goes on at once. */
bool overlap_begin(struct overlap *overlap, const struct recent_replies *recent, int64_t sent_ns,
                   int64_t first_ns, int64_t finish_reason_ns);
void overlap_finish(struct overlap *overlap, const struct request_record *request);
/* How many requests in flight no longer take up a stream. */
int64_t overlap_freed_streams(const struct overlap *overlap);
