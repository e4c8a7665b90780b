#include "load/worker.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"

#define PERIODIC_WORK_EVERY_NS (50 * NS_PER_MS)
#define LONGEST_PAUSE_NS (200 * NS_PER_US)
#define SHORTEST_PAUSE_NS (50 * NS_PER_US)

/* Sockets are read again after this many requests are written, however many more are due. */
enum { SENDS_PER_TURN = 32 };

bool worker_init(struct worker *worker, struct worker_group *group, const struct load_job *job,
                 int64_t index, struct error *err) {
    const struct point_recording *point = group->scheduler.point;
    *worker = (struct worker){.job = job, .group = group};
    if (!loop_init(&worker->loop, err))
        return false;
    if (!alarm_init(&worker->alarm, &worker->loop, err)) {
        loop_fini(&worker->loop);
        return false;
    }
    uv_async_init(&worker->loop, &worker->woken, NULL);
    uploader_init(&worker->uploader);
    worker_part_init(&worker->part, index, job->replicas->tail_ns);
    worker->recording = point_recording_new(&point->spec);
    worker->recording->workers = 1;
    timeline_init(&worker->recording->timeline, point->start_ns);
    worker->pools = alloc_zeroed(job->replica_count, sizeof *worker->pools);
    for (size_t i = 0; i < job->replica_count; i++)
        pool_init(&worker->pools[i], worker, &job->replicas[i]);
    return true;
}

void worker_fini(struct worker *worker) {
    alarm_fini(&worker->alarm);
    for (size_t i = 0; i < worker->job->replica_count; i++)
        pool_fini(&worker->pools[i]);
    free(worker->pools);
    worker_part_fini(&worker->part);
    loop_fini(&worker->loop);
    buf_fini(&worker->headers);
    uploader_fini(&worker->uploader);
}

static void wake_others(struct worker_group *group, const struct worker *waker) {
    for (int64_t i = 0; i < group->scheduler.settings.workers; i++)
        if (&group->workers[i] != waker)
            uv_async_send(&group->workers[i].woken);
}

void worker_group_stop(struct worker_group *group, enum ending ending) {
    group->stop = ending;
    wake_others(group, NULL);
}

static struct scheduler *lock_scheduler(struct worker *worker) {
    uv_mutex_lock(&worker->group->lock);
    return &worker->group->scheduler;
}

static void unlock_scheduler(struct worker *worker) {
    struct worker_group *group = worker->group;
    bool wakes = group->scheduler.wakes_workers;
    group->scheduler.wakes_workers = false;
    uv_mutex_unlock(&group->lock);
    if (wakes)
        wake_others(group, worker);
}

void worker_count_output(struct worker *worker, struct dispatch *dispatch, int64_t at_ns,
                         int64_t tokens, int64_t gap_ns) {
    struct scheduler *scheduler = &worker->group->scheduler;
    if (at_ns >= scheduler->next_due_ns) {
        open_loop_admit_until(lock_scheduler(worker), at_ns);
        unlock_scheduler(worker);
    }
    worker->part.token_estimate += tokens;
    timeline_add(&worker->recording->timeline, at_ns, (double)tokens);
    if (gap_ns)
        ewma_add(&worker->recent_gap_ns, gap_ns);
    gap_watch_note(worker->job->gap_watch, gap_ns);
    scheduler_count_output(scheduler, dispatch, at_ns, tokens);
}

void worker_note_round_output(struct worker *worker, const struct channel *channel) {
    struct scheduler *scheduler = lock_scheduler(worker);
    batch_round_note_first_output(&scheduler->closed.round, &channel->dispatch.record,
                                  channel->reply.first_ns);
    unlock_scheduler(worker);
}

void worker_finish(struct worker *worker, struct channel *channel) {
    struct request_record *request = &channel->dispatch.record;
    struct reply *reply = &channel->reply;
    struct reply_view view = {.retry_after_ns = client_retry_after_ns(&channel->client),
                              .finish_reason_ns = channel->finish_reason_ns,
                              .gap_buckets = reply->sequences->gap_buckets,
                              .gap_count = reply->sequences->gaps.count};
    struct scheduler *scheduler = lock_scheduler(worker);
    if (request->outcome != OUTCOME_OK)
        request->message =
            point_recording_keep_message(scheduler->point, buf_text(&reply->message));
    scheduler_finish(scheduler, &worker->part, &channel->dispatch, &view);
    unlock_scheduler(worker);
    request_log_add(&worker->recording->requests, request);
    if (request->outcome != OUTCOME_OK)
        return;
    worker->estimated_tokens += reply->token_estimate;
    if (reply->token_estimate && !request->skipped_tokens) {
        worker->streamed[request->request_class].tokens +=
            request->output_tokens - request->hidden_tokens;
        worker->streamed[request->request_class].estimate += (double)reply->token_estimate;
    }
    if (reply->token_estimate)
        worker->counted_tokens += request->output_tokens;
    else
        worker->whole_reply_tokens += max_i64(request->output_tokens, 0);
}

static void want_connections(struct worker *worker, int64_t connections) {
    size_t count = worker->job->replica_count;
    for (size_t i = 0; i < count; i++)
        pool_want_open(&worker->pools[(i + (size_t)worker->part.index) % count],
                       part_of(connections, (int64_t)i, (int64_t)count));
}

/* Returns whether all that are wanted have opened or failed. */
static bool open_some(struct worker *worker) {
    bool are_open = true;
    for (size_t i = 0; i < worker->job->replica_count; i++)
        are_open &= pool_open_some(&worker->pools[i]);
    return are_open;
}

/* Returns whether the worker has reached the barrier. */
static bool connect_for_barrier(struct worker *worker, int64_t connections) {
    if (!worker->is_connecting)
        want_connections(worker, connections);
    worker->is_connecting = !open_some(worker);
    if (worker->is_connecting)
        return false;
    scheduler_note_connected(lock_scheduler(worker), &worker->part);
    unlock_scheduler(worker);
    return true;
}

/* Does what the scheduler decides. Returns when to come again at the latest, or 0 at the end. */
static int64_t follow_schedule(struct worker *worker) {
    for (int sent = 0;;) {
        struct dispatch dispatch;
        struct scheduler *scheduler = lock_scheduler(worker);
        int64_t now_ns =
            clock_now_ns(); /* under the lock, so that the scheduler's time never goes back */
        if (worker->group->stop)
            scheduler_end(scheduler, worker->group->stop, now_ns);
        struct decision decision = scheduler_next(scheduler, &worker->part, now_ns, &dispatch);
        unlock_scheduler(worker);
        switch (decision.action) {
        case ACTION_SEND:
            channel_send(pool_take(&worker->pools[dispatch.replica]), &dispatch, now_ns);
            if (++sent == SENDS_PER_TURN)
                return now_ns;
            break;
        case ACTION_CONNECT:
            if (!connect_for_barrier(worker, decision.connections))
                return NEVER_NS;
            break;
        case ACTION_ASK_AGAIN:
            break;
        case ACTION_WAIT:
            if (decision.sets_spares)
                want_connections(worker, decision.connections);
            open_some(worker);
            return decision.wake_ns;
        case ACTION_STOP:
            return 0;
        }
    }
}

/* A short time slice lets us in as soon as we wake, when a local server keeps every core busy.
 * It takes no privilege and no larger share. Kernels before 6.12 ignore it. */
static void ask_for_prompt_wakeups(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes = {.size = sizeof attributes,
                    .nice = getpriority(PRIO_PROCESS, 0),
                    .slice_ns = 100 * NS_PER_US};
    if (sched_getscheduler(0) == SCHED_OTHER)
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    prctl(PR_SET_TIMERSLACK, 1000);
}

/* The kernel stamps arrivals, so many sockets can be drained on one wake-up. The pause stays far
 * below the gap between tokens and the latency of a request, and never delays an arrival. */
static void pause_to_gather_reads(const struct worker *worker, int64_t free_ns) {
    const struct point_recording *point = worker->recording;
    int64_t latency_ns = worker->part.recent.latency_ns;
    int64_t pause_ns = min_i64(min_i64(LONGEST_PAUSE_NS, free_ns / 2), worker->recent_gap_ns / 20);
    if (latency_ns)
        pause_ns = min_i64(pause_ns, latency_ns / 1000);
    bool gathers_several = worker->part.in_flight * pause_ns >= 2 * worker->recent_gap_ns;
    bool stamps_work = point->stamped_reads > point->reads / 2;
    if (pause_ns >= SHORTEST_PAUSE_NS && gathers_several && stamps_work)
        clock_sleep_ns(pause_ns);
}

/* The loop wakes at least this often, to time its own stalls. A stall shorter than one heartbeat
 * can go unseen, so the heartbeat is half of the timing error that would make a point invalid. */
static int64_t heartbeat_ns(const struct worker *worker) {
    return clamp_i64(worker->part.recent.ttft_ns / 40, NS_PER_MS, 20 * NS_PER_MS);
}

static void show_progress(struct worker *worker, int64_t now_ns) {
    struct load_progress *progress = worker->job->progress;
    int64_t tokens = worker->part.token_estimate + worker->whole_reply_tokens;
    progress->tokens += tokens - worker->shown_tokens;
    worker->shown_tokens = tokens;
    worker->job->gap_watch->usual_ns = worker->recent_gap_ns;
    const struct scheduler *scheduler = lock_scheduler(worker);
    const struct stage_tracker *stages = &scheduler->stages;
    bool still_measures = stages->stage == STAGE_COOLDOWN &&
                          (!scheduler->window_end_ns || now_ns < scheduler->window_end_ns);
    progress->stage = (int)(still_measures ? STAGE_MEASURE : stages->stage);
    progress->in_flight = stages->unfinished;
    progress->finished = stages->measured.finished;
    progress->failed = scheduler->failed;
    progress->overdue = stages->measured.overdue;
    progress->unprimed_sessions = scheduler->sessions.priming;
    progress->stage_left_ns = scheduler_stage_left_ns(scheduler, now_ns);
    unlock_scheduler(worker);
}

/* Records the requests that were still waiting or in flight when the point ended. */
static void give_up(struct worker *worker) {
    static const char *const reasons[ENDINGS] = {
        [ENDING_COMPLETE] = "the point's time was up",
        [ENDING_OUT_OF_TIME] = "the point's time was up",
        [ENDING_ABANDONED] = "the search had seen enough",
        [ENDING_INTERRUPTED] = "llmdyno was interrupted",
        [ENDING_OVERLOADED] = "the server was overloaded",
        [ENDING_REFUSED] = "the server was refusing requests",
        [ENDING_UNPRIMED] = "the sessions could not be primed",
        [ENDING_OUT_OF_SOCKETS] = "llmdyno ran out of sockets",
        [ENDING_SERVER_LOST] = "the server died"};
    struct scheduler *scheduler = lock_scheduler(worker);
    enum ending ending = scheduler->point->ending;
    int64_t now_ns = clock_now_ns();
    for (struct request_record request; scheduler_cancel_unsent(scheduler, now_ns, &request);)
        request_log_add(&worker->recording->requests, &request);
    unlock_scheduler(worker);
    enum outcome outcome = ending == ENDING_SERVER_LOST ? OUTCOME_RESET : OUTCOME_CANCELLED;
    for (size_t i = 0; i < worker->job->replica_count; i++)
        pool_give_up(&worker->pools[i], outcome, reasons[ending], now_ns);
}

void worker_run(struct worker *worker) {
    ask_for_prompt_wakeups();
    for (int64_t now_ns = clock_now_ns(), periodic_work_ns = 0;;) {
        if (now_ns >= periodic_work_ns) {
            for (size_t i = 0; i < worker->job->replica_count; i++)
                pool_check_timeouts(&worker->pools[i], now_ns);
            show_progress(worker, now_ns);
            periodic_work_ns = now_ns + PERIODIC_WORK_EVERY_NS;
        }
        int64_t next_ns = follow_schedule(worker);
        if (!next_ns)
            break;
        if (uploader_work(&worker->uploader, next_ns))
            next_ns = min_i64(next_ns, worker->uploader.paused_ns);
        pause_to_gather_reads(worker, next_ns - clock_now_ns());
        now_ns = clock_now_ns();
        if (next_ns > now_ns)
            alarm_ring_by(&worker->alarm, min_i64(next_ns, now_ns + heartbeat_ns(worker)));
        lateness_begin_wait(&worker->lateness, now_ns, min_i64(next_ns, worker->alarm.deadline_ns));
        uv_run(&worker->loop, next_ns > now_ns ? UV_RUN_ONCE : UV_RUN_NOWAIT);
        now_ns = clock_now_ns();
        tally_add(&worker->recording->lateness, lateness_at(&worker->lateness, now_ns));
    }
    give_up(worker);
    scheduler_keeps_gaps(&worker->group->scheduler, &worker->part, worker->recording, NULL);
    worker->recording->end_ns = clock_now_ns();
    worker->recording->cpu_ns = clock_thread_cpu_ns();
    connection_release_thread();
}
