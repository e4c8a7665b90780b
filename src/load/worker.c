#include "load/worker.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"

#define CHORES_EVERY_NS (50 * NS_PER_MS)
#define LONGEST_PAUSE_NS (200 * NS_PER_US)
#define SHORTEST_PAUSE_NS (50 * NS_PER_US)
#define SHORTEST_TAIL_NS (5 * NS_PER_MS)

/* So many requests in a row that reached nobody mean that nobody is there. As many that got no
 * socket mean that this machine cannot give the load, and each would fail again at once. */
enum { UNREACHABLE_LIMIT = 64 };

bool worker_init(struct worker *worker, struct conductor *conductor, int64_t index,
                 struct error *err) {
    const struct load_job *job = conductor->job;
    /* Starting from the probe's tail, streams first overlap in the warm-up. One sample is rough. */
    *worker = (struct worker){job, conductor, .index = index,
                              .recent_tail_ns = job->replicas->tail_ns > 3 * SHORTEST_TAIL_NS
                                                    ? job->replicas->tail_ns
                                                    : 0};
    if (!loop_init(&worker->loop, err))
        return false;
    if (!alarm_init(&worker->alarm, &worker->loop, err)) {
        loop_fini(&worker->loop);
        return false;
    }
    uv_async_init(&worker->loop, &worker->woken, NULL);
    worker->part = point_recording_new(&conductor->point->spec);
    worker->part->workers = 1;
    timeline_init(&worker->part->timeline, conductor->point->start_ns);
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
    if (!load_is_open(worker->conductor->point->spec.kind))
        free(worker->closed.freed_ns);
    loop_fini(&worker->loop);
    buf_fini(&worker->body);
}

void worker_send(struct worker *worker, struct request_record *request, int64_t now_ns) {
    struct conductor *conductor = worker->conductor;
    struct request_spec order;
    size_t replica = conductor_place(conductor, request, &order, now_ns);
    worker->busy++;
    uv_mutex_unlock(&conductor->lock);
    stream_send(pool_take(&worker->pools[replica]), request, &order, now_ns);
    uv_mutex_lock(&conductor->lock);
}

void worker_want_open(struct worker *worker, int64_t connections) {
    size_t count = worker->job->replica_count;
    for (size_t i = 0; i < count; i++)
        pool_want_open(&worker->pools[(i + (size_t)worker->index) % count],
                       share_of(connections, (int64_t)i, (int64_t)count));
}

bool worker_open_some(struct worker *worker) {
    bool are_open = true;
    uv_mutex_unlock(&worker->conductor->lock);
    for (size_t i = 0; i < worker->job->replica_count; i++)
        are_open &= pool_open_some(&worker->pools[i]);
    uv_mutex_lock(&worker->conductor->lock);
    return are_open;
}

static void follow(int64_t *recent, int64_t latest) {
    *recent += *recent ? (latest - *recent) / 32 : latest;
}

bool worker_count_output(struct worker *worker, int64_t at_ns, int64_t weight, int64_t gap_ns) {
    struct conductor *conductor = worker->conductor;
    if (at_ns >= conductor->next_due_ns) { /* the window's edges are due times */
        uv_mutex_lock(&conductor->lock);
        open_loop_catch_up(conductor, at_ns);
        uv_mutex_unlock(&conductor->lock);
    }
    worker->weight += weight;
    timeline_add(&worker->part->timeline, at_ns, (double)weight);
    if (gap_ns)
        follow(&worker->recent_gap_ns, gap_ns);
    gap_watch_note(worker->job->gap_watch, gap_ns);
    int64_t start_ns = conductor->window_start_ns, end_ns = conductor->window_end_ns;
    return start_ns && at_ns >= start_ns && (!end_ns || at_ns <= end_ns);
}

/* A gateway may hold a request's slot until its very end. It then refuses the next request, or
 * makes it wait for as long, and the streams must not overlap after all. */
static bool overlaps_are_held_up(struct worker *worker, const struct stream *stream) {
    struct closed_share *share = &worker->closed;
    int64_t ttft_ns = stream->reply.first_ns - stream->client.sent_ns;
    if (!share->has_overlapped) {
        share->first_overlap_ns = stream->finished_ns;
        share->ttft_before_overlap_ns = max_i64(ttft_ns, worker->recent_ttft_ns);
    } else if (share->held_up < SURE_HELD_UP && stream->client.sent_ns >= share->first_overlap_ns) {
        bool is_delayed =
            3 * (ttft_ns - share->ttft_before_overlap_ns) > 2 * worker->recent_tail_ns;
        share->held_up = is_delayed ? share->held_up + 1 : 0;
    }
    return share->held_up >= SURE_HELD_UP;
}

/* A gateway that counts tokens or writes a log may send its usage long after the last token. A
 * stream that waited for that would leave the server with less load than was asked for. */
void worker_note_tail(struct worker *worker, struct stream *stream) {
    bool tails_are_long =
        worker->recent_tail_ns > max_i64(SHORTEST_TAIL_NS, worker->recent_life_ns / 100);
    if (!tails_are_long || !closed_loop_may_overlap(worker->conductor) ||
        overlaps_are_held_up(worker, stream))
        return;
    stream->record.overlapped = worker->closed.has_overlapped = true;
    worker->closed.overlapping++;
    closed_share_note_freed(&worker->closed, stream->finished_ns);
}

void worker_finish(struct worker *worker, struct stream *stream) {
    struct conductor *conductor = worker->conductor;
    struct request_record *request = &stream->record;
    uv_mutex_lock(&conductor->lock);
    if (request->round)
        round_note_end(&conductor->round, stream);
    if (request->outcome != OUTCOME_OK)
        request->message =
            point_recording_keep_message(conductor->point, buf_text(&stream->reply.message));
    if (request->outcome == OUTCOME_REFUSED)
        conductor_note_refusal(conductor, client_retry_after_ns(&stream->client), request->done_ns);
    conductor_finish(conductor, request, &stream->order);
    if (!conductor->course.open)
        conductor_wake(conductor, worker);
    uv_mutex_unlock(&conductor->lock);
    request_log_add(&worker->part->requests, request);
    if (request->outcome == OUTCOME_REFUSED && closed_loop_may_overlap(conductor) &&
        worker->closed.has_overlapped)
        worker->closed.held_up = SURE_HELD_UP;
    worker->busy--;
    worker->changed_ns = max_i64(worker->changed_ns, request->done_ns);
    if (request->overlapped)
        worker->closed.overlapping--;
    else if (conductor->point->spec.kind == LOAD_CONCURRENCY)
        closed_share_note_freed(&worker->closed, request->done_ns);
    if (request->outcome != OUTCOME_OK)
        return;
    follow(&worker->recent_ttft_ns,
           (request->first_ns ? request->first_ns : request->last_ns) - request->sent_ns);
    follow(&worker->recent_life_ns, request->done_ns - request->sent_ns);
    /* It follows quickly, since a warm-up is short. */
    worker->recent_tail_ns += ((stream->finished_ns ? request->done_ns - stream->finished_ns : 0) -
                               worker->recent_tail_ns) /
                              2;
    worker->finished_weight += stream->reply.weight;
    if (stream->reply.weight)
        worker->finished_tokens += request->output_tokens;
    else
        worker->whole_reply_tokens += max_i64(request->output_tokens, 0);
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
 * below the gap between tokens and the life of a request, and never delays an arrival. */
static void pause_to_gather_reads(const struct worker *worker, int64_t free_ns) {
    const struct point_recording *point = worker->part;
    int64_t life_ns = worker->recent_life_ns;
    int64_t pause_ns = min_i64(min_i64(LONGEST_PAUSE_NS, free_ns / 2), worker->recent_gap_ns / 20);
    if (life_ns)
        pause_ns = min_i64(pause_ns, life_ns / 1000);
    bool gathers_several = worker->busy * pause_ns >= 2 * worker->recent_gap_ns;
    bool stamps_work = point->stamped_reads > point->reads / 2;
    if (pause_ns >= SHORTEST_PAUSE_NS && gathers_several && stamps_work)
        clock_sleep_ns(pause_ns);
}

/* A stall shorter than this can go unseen, so it is half of what could make a point invalid. */
static int64_t heartbeat_ns(const struct worker *worker) {
    return clamp_i64(worker->recent_ttft_ns / 40, NS_PER_MS, 20 * NS_PER_MS);
}

static void for_each_stream(struct worker *worker,
                            void (*visit)(struct stream *stream, int64_t now_ns), int64_t now_ns) {
    for (struct pool *pool = worker->pools; pool < worker->pools + worker->job->replica_count;
         pool++)
        for (size_t i = 0; i < pool->count; i++)
            visit(pool->all[i], now_ns);
}

static void show_progress(struct worker *worker, int64_t now_ns) {
    const struct conductor *conductor = worker->conductor;
    const struct course *course = &conductor->course;
    struct load_progress *progress = worker->job->progress;
    bool measuring = course->stage == STAGE_COOLDOWN && !conductor->window_end_ns;
    progress->stage = (int)(measuring ? STAGE_MEASURE : course->stage);
    progress->tokens += worker->weight + worker->whole_reply_tokens - worker->shown_tokens;
    worker->shown_tokens = worker->weight + worker->whole_reply_tokens;
    progress->in_flight = course->open;
    progress->finished = course->measured_finished;
    progress->failed = conductor->failed;
    worker->job->gap_watch->usual_ns = worker->recent_gap_ns;
    progress->stage_left_ns = course_stage_left_ns(course, now_ns);
}

/* Sends what is to be sent. Returns when to come again at the latest, or 0 once the point is over.
 */
static int64_t step(struct worker *worker, int64_t now_ns, bool shows_progress) {
    struct conductor *conductor = worker->conductor;
    int64_t next_ns = 0;
    uv_mutex_lock(&conductor->lock);
    if (shows_progress)
        show_progress(worker, now_ns);
    if (!conductor->finished && conductor->without_socket >= UNREACHABLE_LIMIT)
        conductor_end(conductor, worker, ENDING_OUT_OF_SOCKETS);
    if (!conductor->finished &&
        (conductor->stop ||
         (conductor->unreachable_in_a_row >= UNREACHABLE_LIMIT && !worker->busy)))
        conductor_end(conductor, worker, ENDING_SERVER_LOST);
    if (!conductor->finished && !course_measured_all(&conductor->course) &&
        refusals_end_the_point(&conductor->refusals,
                               max_i64(conductor->streams, conductor->in_flight),
                               worker->job->max_error_rate))
        conductor_end(conductor, worker, ENDING_REFUSED);
    if (!conductor->finished)
        next_ns = (load_is_open(conductor->point->spec.kind) ? open_loop_step : closed_loop_step)(
            conductor, worker, now_ns);
    next_ns = conductor->finished ? 0 : next_ns;
    uv_mutex_unlock(&conductor->lock);
    return next_ns;
}

static void give_up(struct stream *stream, int64_t now_ns) {
    static const char *const reasons[] = {[ENDING_OVERLOADED] = "the server was overloaded",
                                          [ENDING_REFUSED] = "the server was refusing requests",
                                          [ENDING_OUT_OF_SOCKETS] = "llmdyno ran out of sockets",
                                          [ENDING_SERVER_LOST] = "the server died"};
    enum ending ending = stream->worker->conductor->point->ending;
    stream_give_up(stream, ending == ENDING_SERVER_LOST ? OUTCOME_RESET : OUTCOME_CANCELLED,
                   reasons[ending], now_ns);
}

void worker_run(struct worker *worker) {
    ask_for_prompt_wakeups();
    for (int64_t now_ns = clock_now_ns(), chores_ns = 0;;) {
        bool does_chores = now_ns >= chores_ns;
        if (does_chores) {
            for_each_stream(worker, stream_check_timeouts, now_ns);
            for (size_t i = 0; i < worker->job->replica_count; i++)
                pool_check_keep_alive(&worker->pools[i], now_ns);
            chores_ns = now_ns + CHORES_EVERY_NS;
        }
        int64_t next_ns = step(worker, now_ns, does_chores);
        if (!next_ns)
            break;
        pause_to_gather_reads(worker, next_ns - clock_now_ns());
        now_ns = clock_now_ns();
        if (next_ns > now_ns)
            alarm_ring_by(&worker->alarm, min_i64(next_ns, now_ns + heartbeat_ns(worker)));
        lateness_begin_wait(&worker->lateness, now_ns, min_i64(next_ns, worker->alarm.deadline_ns));
        uv_run(&worker->loop, next_ns > now_ns ? UV_RUN_ONCE : UV_RUN_NOWAIT);
        now_ns = clock_now_ns();
        tally_add(&worker->part->lateness, lateness_at(&worker->lateness, now_ns));
    }
    for_each_stream(worker, give_up, clock_now_ns());
    worker->part->end_ns = clock_now_ns();
    worker->part->cpu_ns = clock_thread_cpu_ns();
    connection_release_thread();
}
