#include "load/scheduler.h"

#include <math.h>

#include "base/memory.h"
#include "load/pacer.h"

/* So many requests in a row that reached nobody mean that nobody is there. As many that got no
 * socket mean that this machine cannot give the load, and each would fail again at once. */
enum { UNREACHABLE_LIMIT = 64 };

static const struct pacer *const pacers[] = {
    [LOAD_CONCURRENCY] = &concurrency_pacer,
    [LOAD_BATCH] = &batch_pacer,
    [LOAD_RATE] = &rate_pacer,
    [LOAD_TRACE] = &trace_pacer,
};

void scheduler_init(struct scheduler *scheduler, const struct scheduler_settings *settings,
                    struct point_recording *point) {
    const struct point_spec *spec = &point->spec;
    const struct shard *shard = &settings->shard;
    *scheduler = (struct scheduler){
        .settings = *settings,
        .point = point,
        .pacer = pacers[spec->kind],
        .next_due_ns = NEVER_NS,
        .latest_id = (settings->point_index + 1) * IDS_PER_POINT + shard->index - shard->count,
        .in_flight_by_replica = alloc_zeroed(settings->replica_count, sizeof(int64_t)),
        .next_replica = (size_t)shard->index};
    stage_tracker_init(&scheduler->stages, spec, shard->start_ns);
    if (shard->start_ns) {
        scheduler->window_start_ns = shard->start_ns + spec->warmup.duration_ns;
        scheduler->window_end_ns = scheduler->window_start_ns + spec->measure.duration_ns;
    }
    generator_init(
        &scheduler->generator, settings->workload,
        &(struct generator_settings){.input = spec->lengths.input,
                                     .key = settings->serial,
                                     .warms_up_in_order = scheduler->pacer->warms_up_in_order,
                                     .shard = (size_t)shard->index,
                                     .shards = (size_t)shard->count});
    point->shared_prompt_tokens = workload_shared_tokens(settings->workload);
    point->prompts_available = (int64_t)generator_item_count(&scheduler->generator);
    point->replicas = (int32_t)settings->replica_count;
    scheduler->pacer->init(scheduler);
}

void scheduler_fini(struct scheduler *scheduler) {
    free(scheduler->closed.finishes_ns);
    free(scheduler->in_flight_by_replica);
    generator_fini(&scheduler->generator);
    sessions_fini(&scheduler->sessions);
}

void worker_part_init(struct worker_part *part, int64_t index, int64_t probe_tail_ns) {
    *part = (struct worker_part){.index = index, .recent = recent_replies_of_probe(probe_tail_ns)};
}

void worker_part_fini(struct worker_part *part) { free(part->closed.freed_ns); }

struct request_record scheduler_draw(struct scheduler *scheduler, enum stage stage) {
    const struct shard *shard = &scheduler->settings.shard;
    const struct lengths *lengths = &scheduler->point->spec.lengths;
    /* By stage and place, so that the measured lengths do not depend on how the warm-up went. */
    uint64_t place = (uint64_t)(scheduler->drawn[stage]++ * shard->count + shard->index);
    struct random random =
        random_keyed(scheduler->settings.seed, place * COUNT_OF(scheduler->drawn) + stage);
    struct request_record request = request_record_new(stage);
    scheduler->latest_id += shard->count;
    request.id = scheduler->latest_id;
    request.asked_input_tokens = range_draw(lengths->input, &random);
    request.asked_output_tokens = range_draw(lengths->output, &random);
    return request;
}

/* An open loop's arrivals take turns. A closed loop keeps the replicas' streams even. */
static size_t choose_replica(struct scheduler *scheduler) {
    const int64_t *in_flight = scheduler->in_flight_by_replica;
    size_t count = scheduler->settings.replica_count, best = scheduler->next_replica % count;
    for (size_t i = 1; scheduler->streams && i < count; i++) {
        size_t other = (scheduler->next_replica + i) % count;
        if (in_flight[other] < in_flight[best])
            best = other;
    }
    scheduler->next_replica = best + 1;
    return best;
}

struct decision scheduler_start(struct scheduler *scheduler, struct worker_part *part,
                                int64_t now_ns, struct dispatch *dispatch) {
    struct request_record *request = &dispatch->record;
    struct request_spec *spec = &dispatch->spec;
    struct session *session = sessions_take(&scheduler->sessions, now_ns);
    *spec = generator_next(&scheduler->generator, request->stage == STAGE_WARMUP,
                           request->asked_input_tokens, request->asked_output_tokens,
                           &session->conversation);
    /* A later turn stays on the replica that has its history cached. */
    if (spec->turn <= 1) {
        session->first_id = request->id;
        session->replica = choose_replica(scheduler);
    }
    dispatch->session = session;
    dispatch->replica = session->replica;
    request->asked_input_tokens = spec->total_input_tokens;
    request->asked_output_tokens = spec->output_tokens;
    request->shared_tokens = spec->shared_tokens;
    request->row = (int32_t)spec->row;
    request->turn = (uint16_t)spec->turn;
    request->session = spec->turn ? session->first_id : 0;
    request->replica = (uint16_t)(scheduler->settings.replica_count > 1 ? session->replica + 1 : 0);
    if (request->stage == STAGE_MEASURE)
        scheduler->point->prompts_used = (int64_t)scheduler->generator.items;
    scheduler->in_flight_by_replica[session->replica]++;
    scheduler->in_flight++;
    scheduler->refusals.sent++;
    part->in_flight++;
    return (struct decision){.action = ACTION_SEND};
}

void scheduler_note_connected(struct scheduler *scheduler, struct worker_part *part) {
    part->waits_for_pass = scheduler->barrier.passes + 1;
    scheduler->barrier.waiting++;
    scheduler->barrier.ready_ns = max_i64(scheduler->barrier.ready_ns, part->ready_ns);
}

bool scheduler_pass_barrier(struct scheduler *scheduler) {
    if (scheduler->barrier.waiting < scheduler->settings.workers)
        return false;
    scheduler->barrier.passes++;
    scheduler->barrier.waiting = 0;
    scheduler->wakes_workers = true;
    return true;
}

struct decision scheduler_hold_at_barrier(const struct scheduler *scheduler,
                                          const struct worker_part *part, int64_t connections) {
    if (part->waits_for_pass > scheduler->barrier.passes)
        return decision_to_wait(NEVER_NS);
    return (struct decision){.action = ACTION_CONNECT, .connections = connections};
}

void scheduler_end(struct scheduler *scheduler, enum ending ending, int64_t now_ns) {
    if (scheduler->has_ended)
        return;
    if (scheduler->window_start_ns && !scheduler->window_end_ns)
        scheduler->window_end_ns = now_ns;
    scheduler->point->ending = ending;
    scheduler->has_ended = scheduler->wakes_workers = true;
}

static bool is_mostly_refused(const struct scheduler *scheduler) {
    return !stage_tracker_measured_all(&scheduler->stages) &&
           refusals_end_the_point(&scheduler->refusals,
                                  max_i64(scheduler->streams, scheduler->in_flight),
                                  scheduler->settings.max_error_rate);
}

struct decision scheduler_next(struct scheduler *scheduler, struct worker_part *part,
                               int64_t now_ns, struct dispatch *dispatch) {
    if (scheduler->without_socket >= UNREACHABLE_LIMIT)
        scheduler_end(scheduler, ENDING_OUT_OF_SOCKETS, now_ns);
    else if (scheduler->unreachable_in_a_row >= UNREACHABLE_LIMIT && !part->in_flight)
        scheduler_end(scheduler, ENDING_SERVER_LOST, now_ns);
    else if (is_mostly_refused(scheduler))
        scheduler_end(scheduler, ENDING_REFUSED, now_ns);
    if (scheduler->has_ended)
        return (struct decision){.action = ACTION_STOP};
    return scheduler->pacer->next(scheduler, part, now_ns, dispatch);
}

static void note_outcome(struct scheduler *scheduler, const struct request_record *request,
                         int64_t retry_after_ns) {
    struct refusals *refusals = &scheduler->refusals;
    if (request->outcome == OUTCOME_REFUSED) {
        int64_t added_ns = refusals_add(refusals, retry_after_ns, request->done_ns);
        if (scheduler->streams && !scheduler->window_end_ns &&
            scheduler->stages.stage != STAGE_WARMUP)
            scheduler->point->paused_ns += added_ns;
    }
    if (request->outcome == OUTCOME_OK)
        refusals_note_success(refusals);
    else if (request->sent_ns)
        refusals_note_failure(refusals, scheduler->streams, request->done_ns);
    scheduler->failed += outcome_is_failure(request->outcome);
    scheduler->without_socket += request->outcome == OUTCOME_CLIENT;
    scheduler->unreachable_in_a_row = request->sent_ns ? 0 : scheduler->unreachable_in_a_row + 1;
    scheduler->has_streamed |= request->events > 0;
}

void scheduler_finish(struct scheduler *scheduler, struct worker_part *part,
                      struct dispatch *dispatch, const struct reply_view *reply) {
    struct request_record *request = &dispatch->record;
    bool is_ok = request->outcome == OUTCOME_OK;
    int64_t tokens = max_i64(request->input_tokens, 0) + max_i64(request->output_tokens, 0);
    generator_finish(&dispatch->spec, is_ok ? (int32_t)min_i64(tokens, INT32_MAX) : -1);
    sessions_pause(&scheduler->sessions, dispatch->session,
                   request->done_ns + scheduler->point->spec.think_ns);
    stage_tracker_finish(&scheduler->stages, request);
    note_outcome(scheduler, request, reply->retry_after_ns);
    scheduler->in_flight_by_replica[dispatch->replica]--;
    scheduler->in_flight--;
    /* A rank cannot see the others' streams, so its own stay on their replicas. */
    if (scheduler->streams && scheduler->settings.shard.count > 1)
        scheduler->next_replica = dispatch->replica;
    part->in_flight--;
    part->ready_ns = max_i64(part->ready_ns, request->done_ns);
    if (is_ok)
        recent_replies_add(&part->recent, request, reply->finish_reason_ns);
    scheduler->pacer->finish(scheduler, part, request, reply);
    scheduler->wakes_workers |= !scheduler->stages.unfinished;
}

bool scheduler_cancel_unsent(struct scheduler *scheduler, int64_t now_ns,
                             struct request_record *request) {
    if (!open_loop_take_waiting(scheduler, request))
        return false;
    request->outcome = OUTCOME_CANCELLED;
    request->done_ns = now_ns;
    stage_tracker_finish(&scheduler->stages, request);
    return true;
}

/* Nothing else is in flight during a whole window, so its edges can be the requests' own. */
static void fit_whole_window(struct point_recording *point) {
    point->window_start_ns = point->window_end_ns = 0;
    FOR_EACH_REQUEST (request, point) {
        if (request->stage != STAGE_MEASURE)
            continue;
        if (!point->window_start_ns || request->start_ns < point->window_start_ns)
            point->window_start_ns = request->start_ns;
        point->window_end_ns = max_i64(point->window_end_ns, request->done_ns);
    }
}

void scheduler_record_window(const struct scheduler *scheduler) {
    struct point_recording *point = scheduler->point;
    /* A window that was fixed ahead may lie beyond an early end. */
    int64_t latest_ns = point->ending == ENDING_COMPLETE ? NEVER_NS : point->end_ns;
    point->window_start_ns = min_i64(scheduler->window_start_ns, latest_ns);
    point->window_end_ns = min_i64(scheduler->window_end_ns, latest_ns);
    if (point->spec.window == WINDOW_WHOLE)
        fit_whole_window(point);
}

int64_t scheduler_stage_left_ns(const struct scheduler *scheduler, int64_t now_ns) {
    if (!scheduler->stages.finished || !scheduler->pacer->start_gap_ns)
        return -1;
    return stage_tracker_left_ns(&scheduler->stages, scheduler->pacer->start_gap_ns(scheduler),
                                 now_ns);
}
