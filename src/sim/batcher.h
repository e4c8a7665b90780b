/* The simulated engine: continuous batching on a cost model. It has no clock and no sockets; the
 * caller gives the time. */
#pragma once

#include <sys/queue.h>

#include "base/random.h"

struct cost_model {
    int64_t overhead_ns, prefill_ns_per_token, step_ns, batch_ns_per_request;
    int64_t slots, prefill_tokens_per_step;
    double noise;
    int64_t seed;
};

struct job {
    int32_t input_tokens, cached_tokens, output_tokens;
    void *owner;
    /* The batcher's. */
    int32_t prefill_left, generated;
    int64_t arrived_ns, first_token_ns;
    int64_t queued_ns, scheduled_ns; /* scheduled_ns is 0 while it waits */
    bool yields;                     /* a token, at the end of this step */
    TAILQ_ENTRY(job) place;
};

TAILQ_HEAD(job_queue, job);

struct engine_effort {
    double busy_s, full_load_s;
};

struct batcher {
    struct cost_model costs;
    /* After its last token the job is the owner's again. */
    void (*on_token)(struct job *job, int64_t at_ns);
    struct job_queue waiting, running;
    int64_t waiting_count, running_count;
    int64_t step_end_ns; /* of the step under way, or of the last one */
    bool stepping;
    struct engine_effort effort, step_effort; /* of finished steps, and of the one under way */
    struct random random;
};

void batcher_init(struct batcher *batcher, const struct cost_model *costs,
                  void (*on_token)(struct job *job, int64_t at_ns));
void batcher_add(struct batcher *batcher, struct job *job, int64_t now_ns);
void batcher_remove(struct batcher *batcher, struct job *job);
/* Does what is due by `now_ns`, a step at most, and returns when to call again. */
int64_t batcher_advance(struct batcher *batcher, int64_t now_ns);
/* Up to `now_ns`. Decoding one request is half of full load, and decoding in every slot all of it.
 */
struct engine_effort batcher_effort(const struct batcher *batcher, int64_t now_ns);
