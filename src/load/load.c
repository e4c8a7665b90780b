#include "load/load.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "load/worker.h"
#include "recording/parts.h"

struct load {
    struct worker_group group; /* first, so that a worker leads back to its load */
    uv_async_t ended;
    bool has_ended;
};

int load_workers_needed(const struct point_spec *spec, int64_t machines) {
    /* About half of what a core can take, for streams of 100 tokens per second. */
    const double streams_per_worker = 1024, worker_tokens_per_s = 1e5, request_as_tokens = 10;
    double reply_tokens = 0;
    for (size_t i = 0; i < point_spec_class_count(spec); i++) {
        struct class_spec own = point_spec_class(spec, i);
        int32_t tokens = range_narrowest(own.lengths.output).max;
        reply_tokens += own.share * (tokens ? tokens : DEFAULT_OUTPUT_TOKENS);
    }
    double need = spec->kind == LOAD_RATE || spec->kind == LOAD_RATE_PLAN
                      ? point_spec_peak_load(spec) * fmax(spec->session_requests, 1) *
                            (request_as_tokens + reply_tokens) / worker_tokens_per_s
                      : spec->load / streams_per_worker;
    return (int)fmin(ceil(need / (double)machines), MAX_WORKERS);
}

static void gather(struct worker_group *group, int count) {
    struct point_recording *point = group->scheduler.point, *parts[MAX_WORKERS];
    double estimated = 0, counted = 0;
    for (int i = 0; i < count; i++) {
        struct worker *worker = &group->workers[i];
        parts[i] = worker->recording;
        estimated += (double)worker->estimated_tokens;
        counted += (double)worker->counted_tokens;
        worker_fini(worker);
    }
    recording_merge(point, parts, (size_t)count);
    for (int i = 0; estimated > 0 && i < point->timeline.used; i++)
        point->timeline.tokens[i] *= counted / estimated;
    scheduler_record_window(&group->scheduler);
}

static void work(void *argument) {
    struct worker *worker = argument;
    worker_run(worker);
    uv_async_send(&((struct load *)worker->group)->ended);
}

static void on_ended(uv_async_t *handle) { ((struct load *)handle->data)->has_ended = true; }

static void on_closed(uv_handle_t *handle) { free(handle->data); }

static bool serve_hold(struct load *load, struct waiter *waiter, struct error *err) {
    const int64_t look_every_ns = 10 * NS_PER_MS;
    struct window_hold *hold = load->group.scheduler.settings.hold;
    while (hold && !hold->is_due && !load->has_ended && !waiter->halted)
        waiter_wait(waiter, &load->has_ended, clock_now_ns() + look_every_ns);
    if (!hold || load->has_ended || waiter->halted)
        return true;
    hold->is_lifted = hold->prepare(hold->context, err);
    return hold->is_lifted;
}

static bool run_workers(struct load *load, int count, struct waiter *waiter, struct error *err) {
    struct worker *workers = load->group.workers;
    int started = 0, code = 0;
    while (started < count && !code) {
        code = uv_thread_create(&workers[started].thread, work, &workers[started]);
        started += !code;
    }
    bool ok = code ? fail_run(err, "cannot start a measuring thread: %s; lower --workers",
                              uv_strerror(code))
                   : serve_hold(load, waiter, err);
    if (ok)
        waiter_wait(waiter, &load->has_ended, NEVER_NS);
    worker_group_stop(&load->group, waiter->signal ? ENDING_INTERRUPTED : ENDING_SERVER_LOST);
    while (started--)
        uv_thread_join(&workers[started].thread);
    return ok;
}

static bool has_whole_replies(const struct load_job *job, const struct point_spec *spec) {
    for (size_t i = 0; i < point_spec_class_count(spec); i++)
        if (!job->replicas->templates[i].choices.stream)
            return true;
    return false;
}

bool load_run(const struct load_job *job, struct waiter *waiter, struct point_recording *point,
              struct error *err) {
    struct load *load = alloc_zeroed(1, sizeof *load);
    struct worker_group *group = &load->group;
    struct scheduler_settings settings = {.workload = job->workload,
                                          .seed = job->seed,
                                          .serial = job->serial,
                                          .point_index = job->point_index,
                                          .id_tag = job->id_tag,
                                          .workers = job->workers,
                                          .replica_count = job->replica_count,
                                          .shard = job->shard,
                                          .watcher = job->watcher,
                                          .hold = job->hold,
                                          .max_error_rate = job->max_error_rate,
                                          .fewest_output_tokens = job->fewest_output_tokens,
                                          .whole_replies = has_whole_replies(job, &point->spec),
                                          .silence_limit_ns = job->silence_limit_ns};
    point->start_ns = clock_now_ns();
    scheduler_init(&group->scheduler, &settings, point);
    uv_mutex_init(&group->lock);
    group->workers = alloc_zeroed((size_t)job->workers, sizeof *group->workers);

    timeline_init(&point->timeline, point->start_ns);
    uv_async_init(&waiter->loop, &load->ended, on_ended);
    load->ended.data = load;
    int made = 0;
    while (made < job->workers && worker_init(&group->workers[made], group, job, made, err))
        made++;
    bool ok = made == job->workers && run_workers(load, made, waiter, err);
    gather(group, made);
    *job->retry_at_ns = group->scheduler.refusals.backoff.until_ns;
    free(group->workers);
    uv_mutex_destroy(&group->lock);
    scheduler_fini(&group->scheduler);
    uv_close((uv_handle_t *)&load->ended, on_closed);
    return ok;
}
