#include "sim/scheduler.h"

#include <math.h>

#include "base/clock.h"

void scheduler_init(struct scheduler *scheduler, const struct cost_model *costs,
                    void (*on_token)(struct job *job, int64_t at_ns)) {
    *scheduler = (struct scheduler){
        .costs = *costs, .on_token = on_token, .random = random_stream((uint64_t)costs->seed, 0)};
    TAILQ_INIT(&scheduler->waiting);
    TAILQ_INIT(&scheduler->running);
}

void scheduler_add(struct scheduler *scheduler, struct job *job, int64_t now_ns) {
    /* Even a prompt that is cached whole needs its last token computed. */
    job->cached_tokens = (int32_t)clamp_i64(job->cached_tokens, 0, job->input_tokens - 1);
    job->prefill_left = (int32_t)max_i64(job->input_tokens - job->cached_tokens, 1);
    job->generated = 0;
    job->scheduled_ns = 0;
    job->arrived_ns = now_ns;
    job->queued_ns = now_ns + scheduler->costs.overhead_ns;
    TAILQ_INSERT_TAIL(&scheduler->waiting, job, place);
    scheduler->waiting_count++;
}

void scheduler_remove(struct scheduler *scheduler, struct job *job) {
    struct job_queue *queue = job->scheduled_ns ? &scheduler->running : &scheduler->waiting;
    TAILQ_REMOVE(queue, job, place);
    --*(job->scheduled_ns ? &scheduler->running_count : &scheduler->waiting_count);
}

static void admit(struct scheduler *scheduler, int64_t at_ns) {
    for (struct job *job; (job = TAILQ_FIRST(&scheduler->waiting)) && job->queued_ns <= at_ns &&
                          scheduler->running_count < scheduler->costs.slots;) {
        scheduler_remove(scheduler, job);
        job->scheduled_ns = at_ns;
        TAILQ_INSERT_TAIL(&scheduler->running, job, place);
        scheduler->running_count++;
    }
}

static void begin_step(struct scheduler *scheduler, int64_t at_ns) {
    const struct cost_model *costs = &scheduler->costs;
    admit(scheduler, at_ns);
    int64_t prefilled = 0, decoding = 0;
    struct job *job;
    TAILQ_FOREACH (job, &scheduler->running, place) {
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
    double luck = fmax(0, 1 + costs->noise * random_normal(&scheduler->random));
    double decode_load =
        costs->slots > 1 ? 0.5 + 0.5 * (double)(decoding - 1) / (double)(costs->slots - 1) : 1;
    scheduler->step_effort = (struct engine_effort){luck * (prefill_s + decode_s),
                                                    luck * (prefill_s + decode_load * decode_s)};
    scheduler->step_end_ns = at_ns + llround(fmin(scheduler->step_effort.busy_s * 1e9, 1e17));
    scheduler->stepping = true;
}

static void end_step(struct scheduler *scheduler) {
    for (struct job *job = TAILQ_FIRST(&scheduler->running), *next; job; job = next) {
        next = TAILQ_NEXT(job, place);
        if (!job->yields)
            continue;
        if (!job->generated)
            job->first_token_ns = scheduler->step_end_ns;
        if (++job->generated == job->output_tokens)
            scheduler_remove(scheduler, job);
        scheduler->on_token(job, scheduler->step_end_ns);
    }
    scheduler->effort = scheduler_effort(scheduler, scheduler->step_end_ns);
    scheduler->stepping = false;
}

struct engine_effort scheduler_effort(const struct scheduler *scheduler, int64_t now_ns) {
    struct engine_effort step = scheduler->step_effort, done = scheduler->effort;
    if (!scheduler->stepping || step.busy_s <= 0)
        return done;
    double share = 1 - ns_to_s(max_i64(scheduler->step_end_ns - now_ns, 0)) / step.busy_s;
    return (struct engine_effort){done.busy_s + share * step.busy_s,
                                  done.full_load_s + share * step.full_load_s};
}

int64_t scheduler_advance(struct scheduler *scheduler, int64_t now_ns) {
    if (scheduler->stepping && now_ns >= scheduler->step_end_ns)
        end_step(scheduler);
    if (scheduler->stepping)
        return scheduler->step_end_ns;
    /* Steps follow each other on paper, so that our own lateness does not slow the model. */
    int64_t start_ns = scheduler->step_end_ns;
    if (!scheduler->running_count) {
        if (TAILQ_EMPTY(&scheduler->waiting))
            return NEVER_NS;
        start_ns = max_i64(start_ns, TAILQ_FIRST(&scheduler->waiting)->queued_ns);
    }
    if (start_ns > now_ns)
        return start_ns;
    begin_step(scheduler, start_ns);
    return scheduler->step_end_ns;
}
