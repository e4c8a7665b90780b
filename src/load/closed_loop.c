#include "load/closed_loop.h"

#include "load/worker.h"

/* Streams that start together wait for each other's connections. */
static bool release_together(struct worker *worker, int64_t streams) {
    struct closed_loop *loop = &worker->closed;
    if (!loop->connecting)
        pool_want_open(&worker->pool, streams);
    loop->connecting = !pool_open_some(&worker->pool);
    if (loop->connecting)
        return false;
    loop->released = true;
    loop->released_ns = worker->pool.changed_ns;
    loop->round_left = streams;
    return true;
}

static bool may_send(struct worker *worker, int64_t now_ns) {
    struct closed_loop *loop = &worker->closed;
    struct course *course = &worker->course;
    int64_t streams = (int64_t)worker->point->spec.load;
    bool is_batch = worker->point->spec.kind == LOAD_BATCH;
    if (is_batch && loop->round_left)
        return true;
    if (is_batch ? course->open > 0 : course->open == streams)
        return false;
    course_advance(course, now_ns);
    if (is_batch || course->draining)
        loop->released = false;
    return course_wants_more(course) && (loop->released || release_together(worker, streams));
}

static void send_one(struct worker *worker, int64_t now_ns) {
    struct course *course = &worker->course;
    if (course->stage == STAGE_MEASURE && !course->admitted)
        worker->point->window_start_ns = now_ns;
    course_admit(course, now_ns);
    worker->closed.round_left--;
    struct stream *stream = pool_take(&worker->pool);
    struct request_record request = worker_draw_request(worker, course->stage);
    request.lag_ns =
        max_i64(0, now_ns - max_i64(stream->free_since_ns, worker->closed.released_ns));
    stream_send(stream, &request, now_ns);
}

int64_t closed_loop_step(struct worker *worker, int64_t now_ns) {
    for (int sent = 0; may_send(worker, now_ns); now_ns = clock_now_ns()) {
        if (sent++ == SENDS_PER_TURN)
            return now_ns;
        send_one(worker, now_ns);
    }
    if (course_measured_all(&worker->course)) {
        /* Now, not the reply's stamp: later output of other streams may be counted already. */
        if (!worker->point->window_end_ns)
            worker->point->window_end_ns = now_ns;
        worker->finished = !worker->course.open;
    }
    return NEVER_NS;
}
