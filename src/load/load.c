#include "load/load.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "load/request.h"
#include "load/worker.h"

#define CHORES_EVERY_NS (50 * NS_PER_MS)
#define LONGEST_PAUSE_NS (200 * NS_PER_US)
#define SHORTEST_PAUSE_NS (50 * NS_PER_US)

/* So many requests in a row that reached nobody mean that nobody is there. */
enum { UNREACHABLE_LIMIT = 64 };

struct load {
    struct worker worker;
    struct load_progress *progress;
    atomic_bool stop;
    uv_async_t ended;
    bool has_ended;
};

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
    const struct point_recording *point = worker->point;
    int64_t life_ns = course_typical_life_ns(&worker->course);
    int64_t pause_ns = min_i64(min_i64(LONGEST_PAUSE_NS, free_ns / 2), worker->recent_gap_ns / 20);
    if (life_ns)
        pause_ns = min_i64(pause_ns, life_ns / 1000);
    bool gathers_several = worker->pool.busy * pause_ns >= 2 * worker->recent_gap_ns;
    bool stamps_work = point->stamped_reads > point->reads / 2;
    if (pause_ns >= SHORTEST_PAUSE_NS && gathers_several && stamps_work)
        clock_sleep_ns(pause_ns);
}

/* A stall shorter than this can go unseen, so it is half of what could make a point invalid. */
static int64_t heartbeat_ns(const struct worker *worker) {
    return clamp_i64(worker->recent_ttft_ns / 40, NS_PER_MS, 20 * NS_PER_MS);
}

static void do_chores(struct load *load, int64_t now_ns) {
    struct worker *worker = &load->worker;
    for (size_t i = 0; i < worker->pool.count; i++)
        stream_check_timeouts(worker->pool.all[i], now_ns);
    struct load_progress *progress = load->progress;
    const struct course *course = &worker->course;
    bool measuring = course->stage == STAGE_COOLDOWN && !worker->point->window_end_ns;
    progress->stage = (int)(measuring ? STAGE_MEASURE : course->stage);
    progress->tokens = worker->weight + worker->whole_reply_tokens;
    progress->in_flight = course->open;
    progress->finished = course->measured_finished;
    progress->failed = worker->failed;
    progress->stage_left_ns = course_stage_left_ns(course, now_ns);
}

static bool server_is_lost(const struct load *load) {
    const struct worker *worker = &load->worker;
    return load->stop || (worker->unreachable_in_a_row >= UNREACHABLE_LIMIT && !worker->pool.busy);
}

static void drive(struct load *load) {
    struct worker *worker = &load->worker;
    bool is_open = load_is_open(worker->point->spec.kind);
    for (int64_t now_ns = clock_now_ns(), chores_ns = 0;;) {
        if (now_ns >= chores_ns) {
            do_chores(load, now_ns);
            chores_ns = now_ns + CHORES_EVERY_NS;
        }
        if (server_is_lost(load)) {
            worker_end_early(worker, ENDING_SERVER_LOST, OUTCOME_RESET, "the server died");
            return;
        }
        int64_t next_ns =
            is_open ? open_loop_step(worker, now_ns) : closed_loop_step(worker, now_ns);
        if (worker->finished)
            return;
        pause_to_gather_reads(worker, next_ns - clock_now_ns());
        now_ns = clock_now_ns();
        if (next_ns > now_ns)
            alarm_ring_by(&worker->alarm, min_i64(next_ns, now_ns + heartbeat_ns(worker)));
        lateness_begin_wait(&worker->lateness, now_ns, min_i64(next_ns, worker->alarm.deadline_ns));
        uv_run(&worker->loop, next_ns > now_ns ? UV_RUN_ONCE : UV_RUN_NOWAIT);
        now_ns = clock_now_ns();
        tally_add(&worker->point->lateness, lateness_at(&worker->lateness, now_ns));
    }
}

/* Nothing else is in flight during a whole window, so its edges can be the requests' own. */
static void fit_whole_window(struct point_recording *point) {
    point->window_start_ns = point->window_end_ns = 0;
    for (size_t i = 0; i < point->request_count; i++) {
        const struct request_record *request = &point->requests[i];
        if (request->stage != STAGE_MEASURE)
            continue;
        if (!point->window_start_ns || request->start_ns < point->window_start_ns)
            point->window_start_ns = request->start_ns;
        point->window_end_ns = max_i64(point->window_end_ns, request->done_ns);
    }
}

static void work(void *argument) {
    struct load *load = argument;
    struct worker *worker = &load->worker;
    struct point_recording *point = worker->point;
    ask_for_prompt_wakeups();
    point->start_ns = clock_now_ns();
    timeline_init(&point->timeline, point->start_ns);
    drive(load);
    point->end_ns = clock_now_ns();
    if (point->spec.window == WINDOW_WHOLE)
        fit_whole_window(point);
    for (int i = 0; worker->finished_weight && i < point->timeline.used; i++)
        point->timeline.tokens[i] *=
            (double)worker->finished_tokens / (double)worker->finished_weight;
    point->cpu_ns = clock_thread_cpu_ns();
    connection_release_thread();
    uv_async_send(&load->ended);
}

static void on_ended(uv_async_t *handle) { ((struct load *)handle->data)->has_ended = true; }

static void on_closed(uv_handle_t *handle) { free(handle->data); }

static bool run_on_own_thread(struct load *load, struct waiter *waiter, struct error *err) {
    uv_thread_t thread;
    int code = uv_thread_create(&thread, work, load);
    if (code)
        return fail_run(err, "cannot start the measuring thread: %s", uv_strerror(code));
    waiter_wait(waiter, &load->has_ended, NEVER_NS);
    load->stop = true;
    uv_thread_join(&thread);
    return true;
}

bool load_run(const struct load_job *job, struct waiter *waiter, struct load_progress *progress,
              struct point_recording *point, struct error *err) {
    struct load *load = alloc_zeroed(1, sizeof *load);
    struct worker *worker = &load->worker;
    load->progress = progress;
    worker->job = job;
    worker->point = point;
    point->shared_prompt_tokens =
        job->workload->settings.inputs * prompts_shared_tokens(&job->workload->prompts);
    feed_init(&worker->feed, job->workload, point->spec.lengths.input,
              request_joints(job->template->choices.api));
    worker->feed.warms_up_in_order = point->spec.kind == LOAD_BATCH;
    point->prompts_available = (int64_t)feed_item_count(&worker->feed);
    course_init(&worker->course, &point->spec);
    pool_init(&worker->pool, worker);
    uv_async_init(&waiter->loop, &load->ended, on_ended);
    load->ended.data = load;
    bool ok = loop_init(&worker->loop, err);
    if (ok) {
        if ((ok = alarm_init(&worker->alarm, &worker->loop, err))) {
            ok = run_on_own_thread(load, waiter, err);
            alarm_fini(&worker->alarm);
        }
        pool_fini(&worker->pool);
        loop_fini(&worker->loop);
    }
    feed_fini(&worker->feed);
    buf_fini(&worker->body);
    buf_fini(&worker->request);
    uv_close((uv_handle_t *)&load->ended, on_closed);
    return ok;
}
