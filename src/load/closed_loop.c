#include "load/closed_loop.h"

#include "load/worker.h"

#include "load/cycle.h"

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
    loop->round_left = streams;
    loop->round += worker->point->spec.kind == LOAD_BATCH;
    loop->decoding = loop->all_decoding_ns = loop->first_end_ns = 0;
    loop->round_start_weight = worker->weight;
    loop->intruder_is_due = worker->point->spec.intruder_tokens;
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
    int64_t finished = course->finished - opens_at,
            measured = round_up(worker->drawn[STAGE_MEASURE], streams);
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
    request.lag_ns = max_i64(0, now_ns - max_i64(stream->free_since_ns, loop->released_ns));
    request.round = loop->round;
    stream_send(stream, &request, now_ns);
}

static void intrude_if_due(struct worker *worker, int64_t now_ns) {
    enum { TOKENS_BEFORE_INTRUDER = 8 };
    struct closed_loop *loop = &worker->closed;
    if (!loop->intruder_is_due || !loop->all_decoding_ns || loop->first_end_ns ||
        worker->weight - loop->round_start_weight < TOKENS_BEFORE_INTRUDER * loop->decoding)
        return;
    loop->intruder_is_due = false;
    /* It is not one of the measured requests, whose figures show what it did to them. */
    struct request_record request = worker_draw_request(worker, STAGE_COOLDOWN);
    request.asked_input_tokens = worker->point->spec.intruder_tokens;
    request.asked_output_tokens = 1;
    request.round = loop->round;
    request.intrudes = true;
    worker->course.open++;
    stream_send(pool_take(&worker->pool), &request, now_ns);
}

void closed_loop_note_first_output(struct worker *worker, const struct stream *stream) {
    struct closed_loop *loop = &worker->closed;
    if (stream->record.intrudes)
        return;
    loop->latest_first_ns = max_i64(loop->latest_first_ns, stream->reply.first_ns);
    if (++loop->decoding == (int64_t)worker->point->spec.load && !loop->first_end_ns)
        loop->all_decoding_ns = loop->latest_first_ns;
}

void closed_loop_note_end(struct worker *worker, struct stream *stream) {
    struct closed_loop *loop = &worker->closed;
    struct request_record *record = &stream->record;
    if (record->intrudes)
        return;
    if (!loop->first_end_ns)
        loop->first_end_ns = record->last_ns ? record->last_ns : record->done_ns;
    /* Gaps are kept to within 0.05%, so the last one is allowed to end that much late. */
    int64_t until_ns = loop->first_end_ns + (loop->first_end_ns - record->first_ns) / 2000,
            at_ns = record->first_ns;
    for (int64_t i = 0; loop->all_decoding_ns && i < stream->gaps.count; i++) {
        int64_t gap_ns = histogram_bucket_ns(stream->gap_buckets[i]);
        if (at_ns >= loop->all_decoding_ns && at_ns + gap_ns <= until_ns) {
            record->together_ns += gap_ns;
            record->together_gaps++;
        }
        at_ns += gap_ns;
    }
}

int64_t closed_loop_step(struct worker *worker, int64_t now_ns) {
    for (int sent = 0; may_send(worker, now_ns); now_ns = clock_now_ns()) {
        if (sent++ == SENDS_PER_TURN)
            return now_ns;
        send_one(worker, now_ns);
    }
    intrude_if_due(worker, now_ns);
    worker->finished = course_measured_all(&worker->course) && !worker->course.open;
    return NEVER_NS;
}
