/* Runs the scheduler on a virtual clock, against the simulator's engine or a scripted server, and
 * gives the point's recording and summary. It stands in for the workers and their channels.
 *
 *     struct rig rig = {.spec = {.load = 8, .lengths = rig_lengths(32, 50), .measure = {.requests =
 * 40}}, .costs = rig_costs(4)}; rig_run(&rig);
 *     ... rig.summary, rig.point, rig.sent[i] ...
 *     rig_fini(&rig);
 *
 * A worker is asked only when it has an event, is due or is woken, so a lost wake-up fails. */
#pragma once

#include "analysis/summary.h"
#include "load/scheduler.h"
#include "sim/batcher.h"

#include "unit.h"

#define RIG_START_NS NS_PER_S

enum { RIG_MOST_WORKERS = 8, RIG_MOST_REPLICAS = 4, RIG_MOST_CLASSES = 4 };

/* How the server answers one request. */
struct rig_answer {
    int64_t ttft_ns, gap_ns; /* with a ttft_ns the request keeps to these, and skips the engine */
    int64_t tail_ns;         /* from the last token to the end of the reply */
    enum outcome outcome;    /* a failure comes after ttft_ns, with no output */
    int64_t retry_after_ns;
};

struct rig_request {
    struct rig *rig;
    struct rig_worker *worker;
    struct dispatch dispatch;
    struct rig_answer answer;
    struct job job;
    size_t number; /* in the order of sending */
    int64_t next_ns, finish_reason_ns;
    int32_t tokens;
    uint16_t *gap_buckets;
    TAILQ_ENTRY(rig_request) in_flight, timed;
};

struct rig_worker {
    struct worker_part part;
    int64_t wake_ns, connected_ns;
    int64_t most_spares;
};

struct rig {
    /* Set any of these before rig_run. */
    struct point_spec spec;
    struct cost_model costs;  /* of each replica's engine */
    struct rig_answer answer; /* to every request */
    /* May change the answer to a request that is being sent. */
    void (*script)(struct rig *rig, struct rig_request *request);
    struct scheduler_settings settings; /* counts of 0 mean 1; rig_run sets the workload */
    struct point_rules rules;
    struct trace_row *trace_rows;
    size_t trace_row_count;
    int64_t connect_ns; /* worker N takes N + 1 times this to reach a barrier */
    int64_t probe_tail_ns;
    int64_t prefix_groups; /* if set, the prompts share so many prefixes */
    int64_t stop_ns;       /* when the load is stopped from outside; 0 for a day after the start */

    bool is_interrupted; /* that stop is the user's, and not the server's death */
    /* If set, a data set whose rows ask for replies of these lengths; give the spec an output of 0.
     */
    const int32_t *row_output_tokens;
    size_t row_count;

    int32_t least_turns;           /* if set, conversations have from this to spec.turns */
    const struct scripts *scripts; /* if set, the sessions to replay */

    /* The results. */
    struct point_recording *point;
    struct summary summary;
    struct request_record *sent; /* in the order of sending */
    size_t sent_count;
    int64_t in_flight_count, peak_in_flight;

    int64_t now_ns;
    struct scheduler scheduler;
    struct batcher engines[RIG_MOST_REPLICAS];
    struct rig_worker workers[RIG_MOST_WORKERS];
    TAILQ_HEAD(, rig_request) in_flight, timed;
};

static inline struct lengths rig_lengths(int32_t input, int32_t output) {
    return (struct lengths){{input, .max = input}, {output, .max = output}};
}

/* An engine whose steps take 10 ms, however many requests they hold. */
static inline struct cost_model rig_costs(int64_t slots) {
    return (struct cost_model){
        .step_ns = 10 * NS_PER_MS, .slots = slots, .prefill_tokens_per_step = 2048};
}

static inline void rig_finish(struct rig_request *request, enum outcome outcome) {
    struct rig *rig = request->rig;
    struct request_record *record = &request->dispatch.record;
    int64_t gaps = max_i64(record->events - 1, 0);
    record->outcome = (uint8_t)outcome;
    record->done_ns = rig->now_ns;
    if (outcome == OUTCOME_OK) {
        record->status = 200;
        record->input_tokens = request->job.input_tokens;
        record->output_tokens = request->tokens;
        record->first_event_tokens = record->events > 0;
        record->decode_tokens = (int32_t)gaps;
    }
    record->window_tokens =
        round(record->events * scheduler_share_in_window(&rig->scheduler, &request->dispatch));
    bool keeps_gaps =
        scheduler_keeps_gaps(&rig->scheduler, &rig->workers[0].part, rig->point, record);
    struct tally tally = {0};
    for (int64_t i = 0; i < gaps; i++)
        tally_add(&tally, histogram_bucket_ns(request->gap_buckets[i]));
    if (keeps_gaps && outcome == OUTCOME_OK)
        point_recording_add_gaps(rig->point, record, request->gap_buckets, tally);
    scheduler_finish(&rig->scheduler, &request->worker->part, &request->dispatch,
                     &(struct reply_view){.retry_after_ns = request->answer.retry_after_ns,
                                          .finish_reason_ns = request->finish_reason_ns,
                                          .gap_buckets = request->gap_buckets,
                                          .gap_count = gaps});
    request_log_add(&rig->point->requests, record);
    rig->sent[request->number] = *record;
    request->worker->wake_ns = rig->now_ns;
    rig->in_flight_count--;
    TAILQ_REMOVE(&rig->in_flight, request, in_flight);
    free(request->gap_buckets);
    free(request);
}

static inline void rig_set_timer(struct rig_request *request, int64_t after_ns) {
    request->next_ns = request->rig->now_ns + after_ns;
    TAILQ_INSERT_TAIL(&request->rig->timed, request, timed);
}

static inline void rig_stream_token(struct rig_request *request) {
    struct rig *rig = request->rig;
    struct request_record *record = &request->dispatch.record;
    if (rig->now_ns >= rig->scheduler.next_due_ns)
        open_loop_admit_until(&rig->scheduler, rig->now_ns);
    if (record->events++) {
        int64_t gap_ns = rig->now_ns - record->last_ns;
        request->gap_buckets[record->events - 2] = histogram_bucket_of(gap_ns);
        record->longest_gap_ns = max_i64(record->longest_gap_ns, gap_ns);
    } else {
        record->first_byte_ns = record->first_ns = record->first_answer_ns = rig->now_ns;
        if (record->round)
            batch_round_note_first_output(&rig->scheduler.closed.round, record, rig->now_ns);
    }
    record->last_ns = rig->now_ns;
    scheduler_count_output(&rig->scheduler, &request->dispatch, rig->now_ns, 1);
    timeline_add(&rig->point->timeline, rig->now_ns, 1);
    request->worker->part.token_estimate++;
    request->worker->wake_ns = rig->now_ns;
}

/* The engine is told once its step is over. */
static inline void rig_hang_up(struct rig_request *request) {
    request->dispatch.record.output_tokens = request->tokens;
    request->answer.outcome = OUTCOME_ABANDONED;
    rig_set_timer(request, 0);
}

static inline void rig_make_token(struct rig_request *request) {
    struct rig *rig = request->rig;
    struct request_record *record = &request->dispatch.record;
    if (!rig->spec.whole_replies)
        rig_stream_token(request);
    if (++request->tokens < request->job.output_tokens) {
        if (request->tokens == request->dispatch.hang_up_tokens) {
            rig_hang_up(request);
            return;
        }
        if (request->answer.ttft_ns)
            rig_set_timer(request, request->answer.gap_ns);
        return;
    }
    record->last_ns = rig->now_ns;
    if (!request->answer.tail_ns) {
        rig_finish(request, OUTCOME_OK);
        return;
    }
    request->finish_reason_ns = rig->now_ns;
    record->overlapped = closed_loop_note_finish_reason(
        &rig->scheduler, &request->worker->part, record->sent_ns, record->first_ns, rig->now_ns);
    rig_set_timer(request, request->answer.tail_ns);
}

static inline void rig_on_token(struct job *job, int64_t at_ns) {
    (void)at_ns;
    rig_make_token(job->owner);
}

static inline void rig_send(struct rig *rig, struct rig_worker *worker,
                            const struct dispatch *dispatch) {
    struct rig_request *request = alloc_zeroed(1, sizeof *request);
    *request = (struct rig_request){.rig = rig,
                                    .worker = worker,
                                    .dispatch = *dispatch,
                                    .answer = rig->answer,
                                    .number = rig->sent_count};
    struct request_record *record = &request->dispatch.record;
    record->start_ns = record->start_ns ? record->start_ns : rig->now_ns;
    int32_t input_tokens = record->turn
                               ? dispatch->slot->flight.prompt_tokens
                               : (int32_t)max_i64(record->asked_input_tokens,
                                                  rig->row_count ? rig->spec.lengths.input.max : 0);
    request->job = (struct job){.input_tokens = input_tokens,
                                .output_tokens = record->asked_output_tokens,
                                .owner = request};
    request->gap_buckets = alloc_zeroed((size_t)record->asked_output_tokens, sizeof(uint16_t));
    if (rig->script)
        rig->script(rig, request);
    enum outcome outcome = request->answer.outcome;
    record->sent_ns = outcome == OUTCOME_CONNECT || outcome == OUTCOME_CLIENT ? 0 : rig->now_ns;
    APPEND(rig->sent, rig->sent_count) = *record;
    TAILQ_INSERT_TAIL(&rig->in_flight, request, in_flight);
    rig->in_flight_count++;
    rig->peak_in_flight = max_i64(rig->peak_in_flight, rig->in_flight_count);
    if (request->answer.ttft_ns || outcome != OUTCOME_OK)
        rig_set_timer(request, request->answer.ttft_ns);
    else
        batcher_add(&rig->engines[dispatch->replica], &request->job, rig->now_ns);
}

/* Does what the scheduler decides, and returns when the worker must ask again. */
static inline int64_t rig_follow_schedule(struct rig *rig, struct rig_worker *worker) {
    for (;;) {
        struct dispatch dispatch;
        struct decision decision =
            scheduler_next(&rig->scheduler, &worker->part, rig->now_ns, &dispatch);
        if (decision.action == ACTION_SEND) {
            rig_send(rig, worker, &dispatch);
        } else if (decision.action == ACTION_CONNECT) {
            if (!worker->connected_ns)
                worker->connected_ns = rig->now_ns + (worker->part.index + 1) * rig->connect_ns;
            if (worker->connected_ns > rig->now_ns)
                return worker->connected_ns;
            worker->connected_ns = 0;
            worker->part.ready_ns = rig->now_ns;
            worker->part.connect_ns = rig->connect_ns;
            scheduler_note_connected(&rig->scheduler, &worker->part);
        } else if (decision.action != ACTION_ASK_AGAIN) {
            worker->most_spares = max_i64(worker->most_spares, decision.connections);
            return decision.action == ACTION_WAIT ? decision.wake_ns : NEVER_NS;
        }
    }
}

/* Does all that the servers have due, and returns when they next have anything. */
static inline int64_t rig_serve(struct rig *rig) {
    int64_t next_ns = NEVER_NS;
    for (size_t i = 0; i < rig->settings.replica_count; i++) {
        int64_t step_ns = rig->now_ns;
        while (step_ns <= rig->now_ns)
            step_ns = batcher_advance(&rig->engines[i], rig->now_ns);
        next_ns = min_i64(next_ns, step_ns);
    }
    for (struct rig_request *request = TAILQ_FIRST(&rig->timed), *after; request; request = after) {
        after = TAILQ_NEXT(request, timed);
        next_ns = min_i64(next_ns, request->next_ns); /* one that is due may set another timer */
        bool is_lost = request->dispatch.slot->flight.is_lost;
        if (request->next_ns > rig->now_ns && !is_lost)
            continue;
        TAILQ_REMOVE(&rig->timed, request, timed);
        if (request->answer.outcome == OUTCOME_ABANDONED && !request->answer.ttft_ns)
            batcher_remove(&rig->engines[request->dispatch.replica], &request->job);
        if (is_lost)
            rig_finish(request, OUTCOME_TIMEOUT);
        else if (request->answer.outcome != OUTCOME_OK || request->finish_reason_ns)
            rig_finish(request, request->answer.outcome);
        else
            rig_make_token(request);
    }
    return next_ns;
}

/* Lets the workers act until none is due, and returns when the first of them next is. */
static inline int64_t rig_work(struct rig *rig) {
    int64_t next_ns;
    do {
        bool wakes_all = rig->scheduler.wakes_workers;
        rig->scheduler.wakes_workers = false;
        next_ns = NEVER_NS;
        for (int64_t i = 0; i < rig->settings.workers; i++) {
            struct rig_worker *worker = &rig->workers[i];
            if (wakes_all || worker->wake_ns <= rig->now_ns)
                worker->wake_ns = rig_follow_schedule(rig, worker);
            assert_true(worker->wake_ns > rig->now_ns);
            next_ns = min_i64(next_ns, worker->wake_ns);
        }
    } while (rig->scheduler.wakes_workers);
    return next_ns;
}

static inline void rig_begin(struct rig *rig, struct workload *workload) {
    struct scheduler_settings *settings = &rig->settings;
    settings->workload = workload;
    settings->workers = max_i64(settings->workers, 1);
    settings->replica_count += !settings->replica_count;
    settings->shard.count = max_i64(settings->shard.count, 1);
    settings->max_error_rate = rig->rules.max_error_rate;
    settings->whole_replies = rig->spec.whole_replies;
    rig->spec.repeat = 1;
    rig->spec.arrival_shape = rig->spec.arrival_shape > 0 ? rig->spec.arrival_shape : 1;
    rig->stop_ns = rig->stop_ns ? rig->stop_ns : RIG_START_NS + 86400 * NS_PER_S;
    rig->point = point_recording_new(&rig->spec);
    rig->point->start_ns = rig->now_ns = RIG_START_NS;
    rig->point->workers = (int32_t)settings->workers;
    timeline_init(&rig->point->timeline, RIG_START_NS);
    scheduler_init(&rig->scheduler, settings, rig->point);
    for (size_t i = 0; i < settings->replica_count; i++)
        batcher_init(&rig->engines[i], &rig->costs, rig_on_token);
    for (int64_t i = 0; i < settings->workers; i++)
        worker_part_init(&rig->workers[i].part, i, rig->probe_tail_ns);
    TAILQ_INIT(&rig->in_flight);
    TAILQ_INIT(&rig->timed);
}

static inline void rig_end(struct rig *rig) {
    struct point_recording *point = rig->point;
    for (struct request_record record;
         scheduler_cancel_unsent(&rig->scheduler, rig->now_ns, &record);)
        request_log_add(&point->requests, &record);
    for (struct rig_request *request = TAILQ_FIRST(&rig->in_flight), *after; request;
         request = after) {
        after = TAILQ_NEXT(request, in_flight);
        rig_finish(request,
                   point->ending == ENDING_SERVER_LOST ? OUTCOME_RESET : OUTCOME_CANCELLED);
    }
    point->end_ns = rig->now_ns;
    scheduler_record_window(&rig->scheduler);
    for (int64_t i = 0; i < rig->settings.workers; i++)
        worker_part_fini(&rig->workers[i].part);
    scheduler_fini(&rig->scheduler);
    summary_init(&rig->summary, point, &rig->rules);
}

static inline void rig_add_rows(const struct rig *rig, struct workload *workload) {
    struct dataset *dataset = &workload->dataset;
    if (!rig->row_count)
        return;
    dataset->rows = alloc_zeroed(rig->row_count, sizeof *dataset->rows);
    dataset->row_count = rig->row_count;
    workload->bytes_per_token = 1;
    for (uint32_t i = 0; i < rig->row_count; i++) {
        dataset->rows[i] = (struct dataset_row){.number = i + 1,
                                                .form = FORM_TEXT,
                                                .len = (uint32_t)rig->spec.lengths.input.max,
                                                .output_tokens = rig->row_output_tokens[i]};
    }
}

static inline struct workload_options rig_options(const struct rig *rig, struct class_spec work) {
    return (struct workload_options){
        .salt = "rig",
        .turns = {rig->least_turns ? rig->least_turns : work.turns, .max = work.turns},
        .think = {work.think_ns, work.think_ns},
        .think_is_given = work.think_ns > 0,
        .max_pause_ns = NEVER_NS,
        .prefix_groups = max_i64(rig->prefix_groups, 1),
        .shared_prefix_tokens = rig->prefix_groups ? 64 : 0};
}

static inline void rig_run(struct rig *rig) {
    struct workload_options options[RIG_MOST_CLASSES];
    struct workload workloads[RIG_MOST_CLASSES], *workload = workloads;
    size_t count = point_spec_class_count(&rig->spec);
    for (size_t i = 0; i < count; i++) {
        options[i] = rig_options(rig, point_spec_class(&rig->spec, i));
        assert_true(workload_open(&workloads[i], &options[i],
                                  &(struct workload_target){.generates = true},
                                  &(struct error){0}));
    }
    workload->trace.rows = rig->trace_rows;
    workload->trace.row_count = rig->trace_row_count;
    rig_add_rows(rig, workload);
    workload->scripts = rig->scripts ? *rig->scripts : workload->scripts;
    if (!rig->spec.class_count) {
        struct session_sizes sizes = workload_session_sizes(workload);
        rig->spec.session_requests = sizes.mean;
        rig->spec.turns = sizes.most;
    }
    rig_begin(rig, workloads);
    while (!rig->scheduler.has_ended) {
        int64_t next_ns = rig_serve(rig);
        if (rig->now_ns == rig->stop_ns)
            scheduler_end(&rig->scheduler,
                          rig->is_interrupted ? ENDING_INTERRUPTED : ENDING_SERVER_LOST,
                          rig->now_ns);
        if (next_ns <= rig->now_ns)
            continue;
        size_t sent_before = rig->sent_count;
        next_ns = min_i64(next_ns, rig_work(rig));
        if (rig->sent_count == sent_before && !rig->scheduler.has_ended)
            rig->now_ns = min_i64(next_ns, rig->stop_ns);
    }
    rig_end(rig);
    workload->trace.rows = NULL;
    workload->scripts = (struct scripts){0};
    for (size_t i = 0; i < count; i++)
        workload_fini(&workloads[i]);
}

/* "" if the point has no such finding. */
static inline const char *rig_message(const struct rig *rig, enum check check) {
    const struct findings *findings = &rig->summary.findings;
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].check == check)
            return findings->items[i].message;
    return "";
}

static inline void rig_fini(struct rig *rig) {
    summary_fini(&rig->summary);
    point_recording_free(rig->point);
    free(rig->sent);
}
