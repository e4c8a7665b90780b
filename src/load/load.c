#include "load/load.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "load/worker.h"
#include "recording/parts.h"

struct load {
    struct conductor conductor;
    uv_async_t ended;
    bool has_ended;
};

int load_workers_needed(const struct point_spec *spec, int64_t machines) {
    /* About half of what a core can take, for streams of 100 tokens a second. */
    const double streams_a_worker = 1024, tokens_a_worker_per_s = 1e5, request_as_tokens = 10;
    double reply_tokens =
        spec->lengths.output.max ? spec->lengths.output.max : DEFAULT_OUTPUT_TOKENS;
    double need = spec->kind == LOAD_RATE
                      ? spec->load * (request_as_tokens + reply_tokens) / tokens_a_worker_per_s
                      : spec->load / streams_a_worker;
    return (int)fmin(ceil(need / (double)machines), MAX_WORKERS);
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

static void gather(struct conductor *conductor, int count) {
    struct point_recording *point = conductor->point, *parts[MAX_WORKERS];
    double weight = 0, tokens = 0;
    for (int i = 0; i < count; i++) {
        parts[i] = conductor->workers[i].part;
        weight += (double)conductor->workers[i].finished_weight;
        tokens += (double)conductor->workers[i].finished_tokens;
        worker_fini(&conductor->workers[i]);
    }
    recording_merge(point, parts, (size_t)count);
    for (int i = 0; weight > 0 && i < point->timeline.used; i++)
        point->timeline.tokens[i] *= tokens / weight;
    /* A window that was fixed ahead may lie beyond an early end. */
    point->window_start_ns =
        min_i64(conductor->window_start_ns, point->ending ? point->end_ns : NEVER_NS);
    point->window_end_ns =
        min_i64(conductor->window_end_ns, point->ending ? point->end_ns : NEVER_NS);
    if (point->spec.window == WINDOW_WHOLE)
        fit_whole_window(point);
}

static void work(void *argument) {
    struct worker *worker = argument;
    worker_run(worker);
    uv_async_send(&((struct load *)worker->conductor)->ended);
}

static void on_ended(uv_async_t *handle) { ((struct load *)handle->data)->has_ended = true; }

static void on_closed(uv_handle_t *handle) { free(handle->data); }

static bool run_workers(struct load *load, struct waiter *waiter, struct error *err) {
    struct conductor *conductor = &load->conductor;
    int started = 0, code = 0;
    while (started < conductor->job->workers &&
           !(code = uv_thread_create(&conductor->workers[started].thread, work,
                                     &conductor->workers[started])))
        started++;
    if (!code)
        waiter_wait(waiter, &load->has_ended, NEVER_NS);
    conductor->stop = true;
    conductor_wake(conductor, NULL);
    while (started--)
        uv_thread_join(&conductor->workers[started].thread);
    return !code ||
           fail_run(err, "cannot start a measuring thread: %s; lower --workers", uv_strerror(code));
}

bool load_run(const struct load_job *job, struct waiter *waiter, struct point_recording *point,
              struct error *err) {
    struct load *load = alloc_zeroed(1, sizeof *load);
    struct conductor *conductor = &load->conductor;
    conductor_init(conductor, job, point);
    conductor->workers = alloc_zeroed((size_t)job->workers, sizeof *conductor->workers);
    point->shared_prompt_tokens =
        job->workload->settings.inputs * prompts_shared_tokens(&job->workload->prompts);
    point->prompts_available = (int64_t)generator_item_count(&conductor->generator);
    point->replicas = (int32_t)job->replica_count;
    point->start_ns = clock_now_ns();
    timeline_init(&point->timeline, point->start_ns);
    uv_async_init(&waiter->loop, &load->ended, on_ended);
    load->ended.data = load;
    int made = 0;
    while (made < job->workers && worker_init(&conductor->workers[made], conductor, made, err))
        made++;
    bool ok = made == job->workers && run_workers(load, waiter, err);
    gather(conductor, made);
    *job->retry_at_ns = conductor->refusals.backoff.until_ns;
    free(conductor->workers);
    conductor_fini(conductor);
    uv_close((uv_handle_t *)&load->ended, on_closed);
    return ok;
}
