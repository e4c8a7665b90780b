#include "load/conductor.h"

#include "base/memory.h"
#include "load/request.h"
#include "load/worker.h"

void conductor_init(struct conductor *conductor, const struct load_job *job,
                    struct point_recording *point) {
    const struct point_spec *spec = &point->spec;
    const struct shard *shard = &job->shard;
    *conductor = (struct conductor){
        job,
        point,
        .streams = load_is_open(spec->kind)
                       ? 0
                       : share_of((int64_t)spec->load, shard->index, shard->count),
        .max_in_flight = share_of(spec->max_concurrency, shard->index, shard->count),
        .next_due_ns = NEVER_NS,
        .in_flight_by_replica = alloc_zeroed(job->replica_count, sizeof(int64_t)),
        .next_replica = (size_t)shard->index};
    if (conductor->streams)
        conductor->next_replica = (size_t)(shard->index * conductor->streams);
    uv_mutex_init(&conductor->lock);
    course_init(&conductor->course, spec, shard->start_ns);
    if (shard->start_ns) {
        conductor->window_start_ns = shard->start_ns + spec->warmup.duration_ns;
        conductor->window_end_ns = conductor->window_start_ns + spec->measure.duration_ns;
    }
    struct generator *generator = &conductor->generator;
    generator_init(generator, job->workload, spec->lengths.input,
                   request_joints(job->replicas->template->choices.api), job->serial);
    users_init(&conductor->users);
    generator->warms_up_in_order = spec->kind == LOAD_BATCH;
    generator->shard = (size_t)shard->index;
    generator->shards = (size_t)shard->count;
}

void conductor_fini(struct conductor *conductor) {
    if (!load_is_open(conductor->point->spec.kind))
        free(conductor->closed.finishes_ns);
    free(conductor->in_flight_by_replica);
    generator_fini(&conductor->generator);
    users_fini(&conductor->users);
    uv_mutex_destroy(&conductor->lock);
}

struct request_record conductor_draw(struct conductor *conductor, enum stage stage) {
    const struct shard *shard = &conductor->job->shard;
    /* By stage and place, so that the measured lengths do not depend on how warm-up went. */
    uint64_t place = (uint64_t)(conductor->drawn[stage]++ * shard->count + shard->index) *
                         COUNT_OF(conductor->drawn) +
                     stage;
    struct random random = random_stream(conductor->job->seed, place);
    struct request_record request = request_record_new(stage);
    request.asked_input_tokens = range_draw(conductor->point->spec.lengths.input, &random);
    request.asked_output_tokens = range_draw(conductor->point->spec.lengths.output, &random);
    return request;
}

/* Arrivals take turns, and streams are kept even. */
static size_t next_replica(struct conductor *conductor) {
    size_t count = conductor->job->replica_count, best = conductor->next_replica % count;
    for (size_t i = 1; conductor->streams && i < count; i++) {
        size_t other = (conductor->next_replica + i) % count;
        best = conductor->in_flight_by_replica[other] < conductor->in_flight_by_replica[best]
                   ? other
                   : best;
    }
    conductor->next_replica = best + 1;
    return best;
}

size_t conductor_place(struct conductor *conductor, struct request_record *request,
                       struct request_spec *order, int64_t now_ns) {
    const struct load_job *job = conductor->job;
    const struct point_spec *spec = &conductor->point->spec;
    struct user *user =
        spec->turns > 1 || spec->think_ns ? users_take(&conductor->users, now_ns) : NULL;
    *order = generator_next(&conductor->generator, request->stage == STAGE_WARMUP,
                            request->asked_input_tokens, request->asked_output_tokens,
                            user ? &user->conversation : NULL);
    request->asked_input_tokens =
        order->input_tokens < 0
            ? UNKNOWN_COUNT
            : (int32_t)min_i64((int64_t)order->input_tokens * job->workload->settings.inputs,
                               INT32_MAX);
    request->asked_output_tokens = order->output_tokens;
    request->shared_tokens = order->shared_tokens;
    request->turn = (uint16_t)(user ? user->conversation.turn : 0);
    if (request->stage == STAGE_MEASURE)
        conductor->point->prompts_used = (int64_t)conductor->generator.items;
    /* A conversation stays where its history is cached. */
    size_t replica = request->turn > 1 ? user->replica : next_replica(conductor);
    if (user)
        user->replica = replica;
    request->replica = (uint16_t)(job->replica_count > 1 ? replica + 1 : 0);
    conductor->in_flight_by_replica[replica]++;
    conductor->in_flight++;
    conductor->refusals.sent++;
    return replica;
}

void conductor_finish(struct conductor *conductor, const struct request_record *request,
                      const struct request_spec *order) {
    course_finish(&conductor->course, request);
    conductor->failed += outcome_is_failure(request->outcome);
    if (!order)
        return;
    int64_t tokens = max_i64(request->input_tokens, 0) + max_i64(request->output_tokens, 0);
    generator_finish(order,
                     request->outcome == OUTCOME_OK ? (int32_t)min_i64(tokens, INT32_MAX) : -1);
    if (order->conversation)
        users_return(&conductor->users, (struct user *)order->conversation,
                     request->done_ns + conductor->point->spec.think_ns);
    size_t replica = request->replica ? request->replica - 1U : 0;
    conductor->in_flight_by_replica[replica]--;
    /* A rank cannot see the others' streams, so its own stay where they are. */
    if (conductor->streams && conductor->job->shard.count > 1)
        conductor->next_replica = replica;
    conductor->in_flight--;
    conductor->without_socket += request->outcome == OUTCOME_CLIENT;
    conductor->unreachable_in_a_row = request->sent_ns ? 0 : conductor->unreachable_in_a_row + 1;
    if (request->outcome == OUTCOME_OK)
        refusals_note_success(&conductor->refusals);
    else if (request->sent_ns)
        refusals_note_failure(&conductor->refusals, conductor->streams, request->done_ns);
    conductor->has_streamed |= request->events > 0;
    (load_is_open(conductor->point->spec.kind) ? open_loop_note_finished
                                               : closed_loop_note_finished)(conductor, request);
}

void conductor_note_refusal(struct conductor *conductor, int64_t retry_after_ns, int64_t now_ns) {
    int64_t added_ns = refusals_add(&conductor->refusals, retry_after_ns, now_ns);
    if (conductor->streams && !conductor->window_end_ns && conductor->course.stage != STAGE_WARMUP)
        conductor->point->paused_ns += added_ns;
}

void conductor_wake(struct conductor *conductor, const struct worker *waker) {
    for (struct worker *worker = conductor->workers;
         worker < conductor->workers + conductor->job->workers; worker++)
        if (worker != waker)
            uv_async_send(&worker->woken);
}

bool conductor_meet_at_gate(struct conductor *conductor, struct worker *worker,
                            int64_t connections) {
    int64_t pass = conductor->gate.passes + 1;
    if (worker->waits_for_pass != pass) {
        if (!worker->is_connecting)
            worker_want_open(worker, connections);
        worker->is_connecting = !worker_open_some(worker);
        /* Opening lets go of the lock, but no pass can happen without this worker. */
        if (worker->is_connecting)
            return false;
        worker->waits_for_pass = pass;
        conductor->gate.waiting++;
        conductor->gate.opened_ns = max_i64(conductor->gate.opened_ns, worker->changed_ns);
    }
    if (conductor->gate.waiting < conductor->job->workers)
        return false;
    conductor->gate.passes++;
    conductor->gate.waiting = 0;
    conductor_wake(conductor, worker);
    return true;
}

void conductor_end(struct conductor *conductor, struct worker *worker, enum ending ending) {
    if (conductor->window_start_ns && !conductor->window_end_ns)
        conductor->window_end_ns = clock_now_ns();
    conductor->point->ending = ending;
    conductor->finished = true;
    if (ending != ENDING_COMPLETE && load_is_open(conductor->point->spec.kind))
        open_loop_cancel_waiting(conductor, worker);
    conductor_wake(conductor, worker);
}
