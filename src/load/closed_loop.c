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

/* A batching server keeps its streams in clusters, all prefilling and then all decoding, so a
 * window with part of a cycle in it is off by several percent. This one opens when as many requests
 * have finished as warmed up, and shuts a whole number of requests a stream later. Its edges are
 * now and not a reply's stamp, since later output of other streams may be counted already. */
static void move_window(struct worker *worker, int64_t now_ns) {
    struct point_recording *point = worker->point;
    const int64_t *admitted = worker->drawn;
    int64_t streams = (int64_t)point->spec.load;
    int64_t cycles = (admitted[STAGE_MEASURE] + streams - 1) / streams;
    int64_t finished = worker->course.finished - admitted[STAGE_WARMUP];
    if (!point->window_start_ns && worker->course.stage != STAGE_WARMUP && finished >= 0)
        point->window_start_ns = now_ns;
    else if (!point->window_end_ns && worker->course.stage == STAGE_COOLDOWN &&
             finished >= cycles * streams)
        point->window_end_ns = now_ns;
}

static bool may_send(struct worker *worker, int64_t now_ns) {
    struct closed_loop *loop = &worker->closed;
    struct course *course = &worker->course;
    const struct point_recording *point = worker->point;
    int64_t streams = (int64_t)point->spec.load;
    bool is_batch = point->spec.kind == LOAD_BATCH;
    if (is_batch && loop->round_left)
        return true;
    if (is_batch ? course->open > 0 : course->open == streams)
        return false;
    course_advance(course, now_ns);
    if (is_batch || course->draining)
        loop->released = false;
    if (!course_wants_more(course) && point->spec.window == WINDOW_WHOLE)
        return false;
    if (!loop->released && !release_together(worker, streams))
        return false;
    move_window(worker, now_ns);
    return course_wants_more(course) || !point->window_end_ns;
}

static void send_one(struct worker *worker, int64_t now_ns) {
    struct closed_loop *loop = &worker->closed;
    struct course *course = &worker->course;
    course_admit(course, now_ns);
    loop->round_left--;
    struct stream *stream = pool_take(&worker->pool);
    struct request_record request = worker_draw_request(worker, course->stage);
    request.lag_ns = max_i64(0, now_ns - max_i64(stream->free_since_ns, loop->released_ns));
    stream_send(stream, &request, now_ns);
}

int64_t closed_loop_step(struct worker *worker, int64_t now_ns) {
    for (int sent = 0; may_send(worker, now_ns); now_ns = clock_now_ns()) {
        if (sent++ == SENDS_PER_TURN)
            return now_ns;
        send_one(worker, now_ns);
    }
    worker->finished = course_measured_all(&worker->course) && !worker->course.open;
    return NEVER_NS;
}
