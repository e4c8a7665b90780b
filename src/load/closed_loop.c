#include "load/closed_loop.h"

#include "base/memory.h"
#include "load/cycle.h"
#include "load/worker.h"

static bool is_batch(const struct conductor *conductor) {
    return conductor->point->spec.kind == LOAD_BATCH;
}

void closed_loop_note_finished(struct conductor *conductor, const struct request_record *request) {
    struct closed_loop *loop = &conductor->closed;
    int64_t room = cycle_ring_size(conductor->streams);
    if (!loop->finishes_ns)
        loop->finishes_ns = alloc_zeroed((size_t)room, sizeof *loop->finishes_ns);
    loop->finishes_ns[(conductor->course.finished - 1) % room] = request->done_ns;
}

void closed_share_note_freed(struct closed_share *share, int64_t at_ns) {
    if (!share->freed_ns)
        share->freed_ns = alloc_zeroed((size_t)share->streams, sizeof *share->freed_ns);
    share->freed_ns[share->freed_count++ % share->streams] = at_ns;
}

/* The streams that have never sent go first, and they have been free for ever. */
static int64_t take_freed_ns(struct closed_share *share) {
    int64_t place = share->taken_count++ - share->streams;
    return place >= 0 && share->freed_ns ? share->freed_ns[place % share->streams] : 0;
}

static bool release_together(struct conductor *conductor, struct worker *worker, int64_t now_ns) {
    struct closed_loop *loop = &conductor->closed;
    const struct point_spec *spec = &conductor->point->spec;
    int64_t size = max_i64(conductor->streams,
                           conductor->course.stage == STAGE_WARMUP ? spec->warmup_batch : 0);
    if (!conductor_meet_at_gate(conductor, worker,
                                share_of(size, worker->index, conductor->job->workers) +
                                    (spec->interfering_tokens > 0)))
        return false;
    loop->released = true;
    conductor->gate.opened_ns = max_i64(conductor->gate.opened_ns, conductor->job->shard.start_ns);
    if (!loop->first_released_ns)
        loop->first_released_ns = conductor->gate.opened_ns ? conductor->gate.opened_ns : now_ns;
    if (is_batch(conductor)) {
        /* The stage may have moved on while the connections opened. */
        loop->round_unsent = loop->round_size =
            conductor->course.stage == STAGE_WARMUP ? size : conductor->streams;
        round_begin(conductor, worker);
    }
    return true;
}

static int64_t round_up(int64_t count, int64_t step) { return (count + step - 1) / step * step; }

/* A batching server keeps its streams in clusters, all prefilling and then all decoding, so a
 * window with part of a cycle in it is off by several percent. Its edges are now and not a reply's
 * stamp, since later output of other streams may be counted already. */
static void move_window(struct conductor *conductor) {
    struct closed_loop *loop = &conductor->closed;
    const struct course *course = &conductor->course;
    int64_t streams = conductor->streams;
    int64_t opens_at = round_up(conductor->drawn[STAGE_WARMUP],
                                course->spec->window == WINDOW_WHOLE ? 1 : streams);
    int64_t finished = course->finished - opens_at;
    int64_t measured = round_up(conductor->drawn[STAGE_MEASURE], streams);
    if (!conductor->window_start_ns && course->stage != STAGE_WARMUP && finished >= 0) {
        conductor->window_start_ns = clock_now_ns();
        return;
    }
    if (conductor->window_end_ns || course->stage != STAGE_COOLDOWN || finished < measured)
        return;
    if (!loop->cycle)
        loop->cycle = cycle_length(loop->finishes_ns, course->finished, streams);
    if (finished < round_up(measured, loop->cycle))
        return;
    conductor->window_end_ns = clock_now_ns();
    /* A whole reply counts by the share of its life in the window, which a drain would cut. */
    loop->holds_until_finished = conductor->has_streamed ? 0 : course->finished + course->open;
}

/* When a user is next ready to send. Their first requests are spread over one think time, or they
 * would come in bursts ever after. */
static int64_t user_ready_ns(const struct conductor *conductor) {
    const struct users *users = &conductor->users;
    int64_t think_ns = conductor->point->spec.think_ns;
    if (!conductor->closed.first_released_ns)
        return 0;
    if (!think_ns)
        return conductor->job->shard.start_ns;
    double share = (double)users->count / (double)conductor->streams;
    return min_i64(users_next_ready_ns(users), share < 1 ? conductor->closed.first_released_ns +
                                                               (int64_t)(share * (double)think_ns)
                                                         : NEVER_NS);
}

/* After a refusal, every stream waits: a limit is on the client, not on one connection. */
static int64_t ready_ns_of(const struct conductor *conductor) {
    return max_i64(user_ready_ns(conductor), conductor->refusals.backoff.until_ns);
}

static bool has_free_stream(const struct worker *worker) {
    const struct closed_share *share = &worker->closed;
    return worker->busy - (share->held_up < SURE_HELD_UP ? share->overlapping : 0) < share->streams;
}

bool closed_loop_may_overlap(const struct conductor *conductor) {
    const struct point_spec *spec = &conductor->point->spec;
    /* A user needs the whole reply before going on, and other tools' windows wait for it. */
    return spec->kind == LOAD_CONCURRENCY && spec->window == WINDOW_STEADY && spec->turns <= 1 &&
           !spec->think_ns;
}

static bool has_round_left(const struct conductor *conductor, struct worker *worker) {
    if (worker->seen_passes != conductor->gate.passes)
        worker->closed.round_left =
            share_of(conductor->closed.round_size, worker->index, conductor->job->workers);
    worker->seen_passes = conductor->gate.passes;
    return worker->closed.round_left;
}

static bool may_send(struct conductor *conductor, struct worker *worker, int64_t now_ns) {
    struct closed_loop *loop = &conductor->closed;
    struct course *course = &conductor->course;
    if (conductor->finished || has_round_left(conductor, worker))
        return !conductor->finished;
    /* Replies then end between two sends, and the window's edges are where replies end. */
    if (worker->closed.has_overlapped)
        move_window(conductor);
    if ((is_batch(conductor) ? course->open || loop->round_unsent : !has_free_stream(worker)) ||
        ready_ns_of(conductor) > now_ns)
        return false;
    course_advance(course, now_ns);
    if (is_batch(conductor) || course->draining)
        loop->released = false;
    if (!course_wants_more(course) && course->spec->window == WINDOW_WHOLE)
        return false;
    if (!loop->released && !release_together(conductor, worker, now_ns))
        return false;
    move_window(conductor);
    if (is_batch(conductor))
        return has_round_left(conductor, worker);
    return ready_ns_of(conductor) <= clock_now_ns() &&
           (course_wants_more(course) || !conductor->window_end_ns ||
            course->finished < loop->holds_until_finished);
}

static void send_one(struct conductor *conductor, struct worker *worker, int64_t now_ns) {
    course_admit(&conductor->course, now_ns);
    int64_t ready_ns = max_i64(conductor->gate.opened_ns, ready_ns_of(conductor));
    if (is_batch(conductor)) {
        worker->closed.round_left--;
        conductor->closed.round_unsent--;
    } else {
        ready_ns = max_i64(ready_ns, take_freed_ns(&worker->closed));
    }
    struct request_record request = conductor_draw(conductor, conductor->course.stage);
    request.lag_ns = max_i64(0, now_ns - ready_ns);
    request.round = conductor->round.number;
    worker_send(worker, &request, now_ns);
}

int64_t closed_loop_step(struct conductor *conductor, struct worker *worker, int64_t now_ns) {
    const struct course *course = &conductor->course;
    worker->closed.streams = share_of(conductor->streams, worker->index, conductor->job->workers);
    for (int sent = 0; may_send(conductor, worker, now_ns);) {
        now_ns = clock_now_ns();
        if (sent++ == SENDS_PER_TURN)
            return now_ns;
        send_one(conductor, worker, now_ns);
    }
    round_interfere_if_due(conductor, worker, now_ns);
    int64_t ready_ns = ready_ns_of(conductor);
    /* While users think, nothing may be in flight although the window is still open. */
    if (!conductor->finished && course_measured_all(course) && !course->open &&
        (conductor->window_end_ns || course->spec->window == WINDOW_WHOLE))
        conductor_end(conductor, worker, ENDING_COMPLETE);
    return ready_ns > now_ns && has_free_stream(worker) ? ready_ns : NEVER_NS;
}
