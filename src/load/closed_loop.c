#include "load/closed_loop.h"

#include "load/cycle.h"
#include "load/worker.h"

/* Streams that start together wait for each other's connections. */
static bool release_together(struct worker *worker, int64_t streams) {
    struct closed_loop *loop = &worker->closed;
    if (!loop->connecting)
        pool_want_open(&worker->pool, streams + (worker->point->spec.intruder_tokens > 0));
    loop->connecting = !pool_open_some(&worker->pool);
    if (loop->connecting)
        return false;
    loop->released = true;
    loop->released_ns = worker->pool.changed_ns;
    if (!loop->first_released_ns)
        loop->first_released_ns = loop->released_ns;
    loop->round_left = streams;
    if (worker->point->spec.kind == LOAD_BATCH)
        round_begin(worker);
    return true;
}

static int64_t round_up(int64_t count, int64_t step) { return (count + step - 1) / step * step; }

/* A batching server keeps its streams in clusters, all prefilling and then all decoding, so a
 * window with part of a cycle in it is off by several percent. Its edges are now and not a reply's
 * stamp, since later output of other streams may be counted already. */
static void move_window(struct worker *worker, int64_t now_ns) {
    struct point_recording *point = worker->point;
    struct closed_loop *loop = &worker->closed;
    const struct course *course = &worker->course;
    int64_t streams = (int64_t)point->spec.load;
    int64_t opens_at =
        round_up(worker->drawn[STAGE_WARMUP], point->spec.window == WINDOW_WHOLE ? 1 : streams);
    int64_t finished = course->finished - opens_at;
    int64_t measured = round_up(worker->drawn[STAGE_MEASURE], streams);
    if (!point->window_start_ns && course->stage != STAGE_WARMUP && finished >= 0) {
        point->window_start_ns = now_ns;
        return;
    }
    if (point->window_end_ns || course->stage != STAGE_COOLDOWN || finished < measured)
        return;
    if (!loop->cycle)
        loop->cycle = cycle_length(point, streams);
    if (finished < round_up(measured, loop->cycle))
        return;
    point->window_end_ns = now_ns;
    /* A whole reply counts by the share of its life in the window, which a drain would cut. */
    loop->holds_until_finished = worker->weight ? 0 : course->finished + course->open;
}

/* When a user is next ready to send. Their first requests are spread over one think time, or they
 * would come in bursts ever after. */
static int64_t user_ready_ns(const struct worker *worker) {
    const struct point_spec *spec = &worker->point->spec;
    const struct users *users = &worker->feed.users;
    if (!spec->think_ns)
        return 0;
    double share = (double)users->count / spec->load;
    return min_i64(users_next_ready_ns(users), share < 1
                                                   ? worker->closed.first_released_ns +
                                                         (int64_t)(share * (double)spec->think_ns)
                                                   : NEVER_NS);
}

static bool may_send(struct worker *worker, int64_t now_ns) {
    struct closed_loop *loop = &worker->closed;
    struct course *course = &worker->course;
    const struct point_recording *point = worker->point;
    int64_t streams = (int64_t)point->spec.load;
    bool is_batch = point->spec.kind == LOAD_BATCH;
    if (is_batch && loop->round_left)
        return true;
    if (is_batch ? course->open > 0 : course->open == streams || user_ready_ns(worker) > now_ns)
        return false;
    course_advance(course, now_ns);
    if (is_batch || course->draining)
        loop->released = false;
    if (!course_wants_more(course) && point->spec.window == WINDOW_WHOLE)
        return false;
    if (is_batch && course->stage == STAGE_WARMUP)
        streams = max_i64(streams, point->spec.warmup_batch);
    if (!loop->released && !release_together(worker, streams))
        return false;
    move_window(worker, now_ns);
    return course_wants_more(course) || !point->window_end_ns ||
           course->finished < loop->holds_until_finished;
}

static void send_one(struct worker *worker, int64_t now_ns) {
    struct closed_loop *loop = &worker->closed;
    struct course *course = &worker->course;
    course_admit(course, now_ns);
    loop->round_left--;
    struct stream *stream = pool_take(&worker->pool);
    struct request_record request = worker_draw_request(worker, course->stage);
    request.lag_ns = max_i64(0, now_ns - max_i64(max_i64(stream->free_since_ns, loop->released_ns),
                                                 user_ready_ns(worker)));
    request.round = worker->round.number;
    stream_send(stream, &request, now_ns);
}

int64_t closed_loop_step(struct worker *worker, int64_t now_ns) {
    for (int sent = 0; may_send(worker, now_ns); now_ns = clock_now_ns()) {
        if (sent++ == SENDS_PER_TURN)
            return now_ns;
        send_one(worker, now_ns);
    }
    round_intrude_if_due(worker, now_ns);
    const struct point_recording *point = worker->point;
    int64_t ready_ns = user_ready_ns(worker);
    /* While users think, nothing may be in flight although the window is still open. */
    worker->finished =
        course_measured_all(&worker->course) && !worker->course.open &&
        (ready_ns <= now_ns || point->window_end_ns || point->spec.window == WINDOW_WHOLE);
    return ready_ns > now_ns ? ready_ns : NEVER_NS;
}
