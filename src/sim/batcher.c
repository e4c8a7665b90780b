#include "sim/batcher.h"

#include <math.h>

#include "base/clock.h"

void batcher_init(struct batcher *batcher, const struct cost_model *costs,
                  void (*on_token)(struct job *job, int64_t at_ns)) {
    *batcher = (struct batcher){
        .costs = *costs, .on_token = on_token, .random = random_keyed((uint64_t)costs->seed, 0)};
    TAILQ_INIT(&batcher->waiting);
    TAILQ_INIT(&batcher->running);
}

void batcher_add(struct batcher *batcher, struct job *job, int64_t now_ns) {
    /* Even a prompt that is cached whole needs its last token computed. */
    job->cached_tokens = (int32_t)clamp_i64(job->cached_tokens, 0, job->input_tokens - 1);
    job->prefill_left = (int32_t)max_i64(job->input_tokens - job->cached_tokens, 1);
    job->generated = 0;
    job->scheduled_ns = 0;
    job->arrived_ns = now_ns;
    job->queued_ns = now_ns + batcher->costs.overhead_ns;
    TAILQ_INSERT_TAIL(&batcher->waiting, job, place);
    batcher->waiting_count++;
}

void batcher_remove(struct batcher *batcher, struct job *job) {
    if (job->scheduled_ns) {
        TAILQ_REMOVE(&batcher->running, job, place);
        batcher->running_count--;
    } else {
        TAILQ_REMOVE(&batcher->waiting, job, place);
        batcher->waiting_count--;
    }
}

static void admit(struct batcher *batcher, int64_t at_ns) {
    while (batcher->waiting_count && batcher->running_count < batcher->costs.slots) {
        struct job *job = TAILQ_FIRST(&batcher->waiting);
        if (job->queued_ns > at_ns)
            return;
        batcher_remove(batcher, job);
        job->scheduled_ns = at_ns;
        TAILQ_INSERT_TAIL(&batcher->running, job, place);
        batcher->running_count++;
    }
}

static void begin_step(struct batcher *batcher, int64_t at_ns) {
    const struct cost_model *costs = &batcher->costs;
    admit(batcher, at_ns);
    int64_t prefilled = 0, decoding = 0;
    struct job *job;
    TAILQ_FOREACH (job, &batcher->running, place) {
        int64_t chunk = min_i64(job->prefill_left, costs->prefill_tokens_per_step - prefilled);
        decoding += !job->prefill_left;
        prefilled += chunk;
        job->prefill_left -= (int32_t)chunk;
        job->yields = !job->prefill_left;
    }
    double prefill_s = (double)prefilled * ns_to_s(costs->prefill_ns_per_token), decode_s = 0;
    if (decoding)
        decode_s =
            ns_to_s(costs->step_ns) + (double)(decoding - 1) * ns_to_s(costs->batch_ns_per_request);
    double luck = fmax(0, 1 + costs->noise * random_normal(&batcher->random));
    double decode_load =
        costs->slots > 1 ? 0.5 + 0.5 * (double)(decoding - 1) / (double)(costs->slots - 1) : 1;
    batcher->step_effort = (struct engine_effort){luck * (prefill_s + decode_s),
                                                  luck * (prefill_s + decode_load * decode_s)};
    batcher->step_end_ns = at_ns + llround(fmin(batcher->step_effort.busy_s * 1e9, 1e17));
    batcher->stepping = true;
}

static void end_step(struct batcher *batcher) {
    for (struct job *job = TAILQ_FIRST(&batcher->running), *next; job; job = next) {
        next = TAILQ_NEXT(job, place);
        if (!job->yields)
            continue;
        if (!job->generated)
            job->first_token_ns = batcher->step_end_ns;
        if (++job->generated == job->output_tokens)
            batcher_remove(batcher, job);
        batcher->on_token(job, batcher->step_end_ns);
    }
    batcher->effort = batcher_effort(batcher, batcher->step_end_ns);
    batcher->stepping = false;
}

struct engine_effort batcher_effort(const struct batcher *batcher, int64_t now_ns) {
    struct engine_effort step = batcher->step_effort, done = batcher->effort;
    if (!batcher->stepping || step.busy_s <= 0)
        return done;
    double share = 1 - ns_to_s(max_i64(batcher->step_end_ns - now_ns, 0)) / step.busy_s;
    return (struct engine_effort){done.busy_s + share * step.busy_s,
                                  done.full_load_s + share * step.full_load_s};
}

int64_t batcher_advance(struct batcher *batcher, int64_t now_ns) {
    if (batcher->stepping && now_ns >= batcher->step_end_ns)
        end_step(batcher);
    if (batcher->stepping)
        return batcher->step_end_ns;
    /* Steps follow each other on paper, so that our own lateness does not slow the model. */
    int64_t start_ns = batcher->step_end_ns;
    if (!batcher->running_count) {
        if (TAILQ_EMPTY(&batcher->waiting))
            return NEVER_NS;
        start_ns = max_i64(start_ns, TAILQ_FIRST(&batcher->waiting)->queued_ns);
    }
    if (start_ns > now_ns)
        return start_ns;
    begin_step(batcher, start_ns);
    return batcher->step_end_ns;
}
