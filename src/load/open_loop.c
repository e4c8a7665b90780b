#include "load/open_loop.h"

#include <math.h>

#include "load/worker.h"

#define REFILL_EVERY_NS (250 * NS_PER_MS)

enum { MOST_SPARES = 512, MOST_FITTED = 4000 /* more would stall the loop, and change little */ };

static int64_t room_under_cap(const struct conductor *conductor) {
    return conductor->max_in_flight ? conductor->max_in_flight - conductor->in_flight : INT32_MAX;
}

/* Enough for the arrivals that come while their replacements are being opened. */
static int64_t spare_connections(const struct conductor *conductor, const struct worker *worker) {
    const struct load_job *job = conductor->job;
    const struct point_spec *spec = &conductor->point->spec;
    double opening_s = ns_to_s(min_i64(worker->connect_ns, NS_PER_S / 4) + NS_PER_MS);
    int64_t arrivals =
        spec->kind == LOAD_TRACE
            ? trace_due_within(&job->workload->trace, conductor->open.arriving.number,
                               llround(3e9 * spec->load * opening_s), MOST_SPARES)
            : llround(fmin(3 * spec->load * opening_s / (double)job->shard.count, MOST_SPARES));
    return min_i64(2 * (int64_t)job->replica_count + arrivals / job->workers,
                   share_of(room_under_cap(conductor), worker->index, job->workers));
}

static bool accepts_arrivals(const struct conductor *conductor) {
    const struct open_loop *loop = &conductor->open;
    const struct course *course = &conductor->course;
    if (!loop->running || conductor->finished || !course_wants_more(course))
        return false;
    return course->stage != STAGE_COOLDOWN || loop->arriving.due_ns <= loop->cooldown_end_ns;
}

static void admit_next(struct conductor *conductor) {
    struct open_loop *loop = &conductor->open;
    struct course *course = &conductor->course;
    int64_t due_ns = loop->arriving.due_ns;
    course_advance(course, due_ns);
    if (course->draining) {
        loop->running = false;
        return;
    }
    enum stage stage = course->stage;
    course_admit(course, due_ns);
    arrivals_advance(&loop->arriving);
    for (enum stage later = stage; later < STAGE_COOLDOWN; later++)
        loop->stage_ends[later] = loop->arriving.number;
    if (stage != STAGE_MEASURE)
        return;
    if (!conductor->window_start_ns)
        conductor->window_start_ns = due_ns;
    int64_t life_ns = course_typical_life_ns(course);
    loop->cooldown_end_ns = life_ns ? due_ns + life_ns : NEVER_NS;
    /* Look one ahead, so that the window is shut before any later output is counted. */
    course_advance(course, loop->arriving.due_ns);
    if (course->stage == STAGE_COOLDOWN && course->spec->window == WINDOW_STEADY &&
        !conductor->window_end_ns)
        conductor->window_end_ns = due_ns;
}

void open_loop_catch_up(struct conductor *conductor, int64_t at_ns) {
    while (conductor->open.arriving.due_ns <= at_ns && accepts_arrivals(conductor))
        admit_next(conductor);
    conductor->next_due_ns =
        accepts_arrivals(conductor) ? conductor->open.arriving.due_ns : NEVER_NS;
}

void open_loop_note_finished(struct conductor *conductor, const struct request_record *request) {
    if (conductor->open.cooldown_end_ns == NEVER_NS)
        conductor->open.cooldown_end_ns = request->done_ns;
    if (room_under_cap(conductor) == 1)
        conductor->open.unblocked_ns = request->done_ns;
}

static bool take_waiting(struct conductor *conductor, struct request_record *request) {
    struct open_loop *loop = &conductor->open;
    if (loop->sending.number == loop->arriving.number)
        return false;
    enum stage stage = STAGE_WARMUP;
    while (stage < STAGE_COOLDOWN && loop->sending.number >= loop->stage_ends[stage])
        stage++;
    *request = conductor_draw(conductor, stage);
    request->start_ns = loop->sending.due_ns;
    arrivals_advance(&loop->sending);
    return true;
}

void open_loop_cancel_waiting(struct conductor *conductor, struct worker *worker) {
    for (struct request_record request; take_waiting(conductor, &request);) {
        request.outcome = OUTCOME_CANCELLED;
        request.done_ns = clock_now_ns();
        conductor_finish(conductor, &request, NULL);
        request_log_add(&worker->part->requests, &request);
    }
}

/* At the outset, and again when the warm-up of a whole window has drained. */
static void start_schedule(struct conductor *conductor) {
    const struct load_job *job = conductor->job;
    const struct point_spec *spec = &conductor->point->spec;
    struct open_loop *loop = &conductor->open;
    *loop = (struct open_loop){.running = true};
    arrivals_init(&loop->arriving, spec->load, spec->arrival_shape, job->seed,
                  job->shard.start_ns ? job->shard.start_ns : clock_now_ns());
    loop->arriving.trace = spec->kind == LOAD_TRACE ? &job->workload->trace : NULL;
    if (spec->exact_rate) {
        double expected =
            fmax((double)spec->measure.requests, spec->load * ns_to_s(spec->measure.duration_ns));
        int64_t count = llround(fmin(expected, MOST_FITTED));
        /* As vLLM has it, a whole window's first request waits a gap too. */
        arrivals_fit(&loop->arriving,
                     count - (spec->window == WINDOW_WHOLE && expected <= MOST_FITTED),
                     (double)count, expected <= MOST_FITTED);
    }
    arrivals_take_shard(&loop->arriving, job->shard.index, job->shard.count);
    loop->sending = loop->arriving;
    course_advance(&conductor->course, loop->arriving.due_ns);
}

/* A whole window sends exactly its requests, and one machine of several cannot end the point. */
static bool is_overloaded(struct conductor *conductor, int64_t now_ns) {
    struct open_loop *loop = &conductor->open;
    const struct course *course = &conductor->course;
    if (course->spec->window == WINDOW_WHOLE || conductor->job->shard.start_ns)
        return false;
    struct backlog_mark mark = {now_ns, loop->arriving.number,
                                loop->arriving.number - course->open};
    bool grows = backlog_keeps_growing(&loop->backlog, mark, course->spec->arrival_shape);
    /* Once the window has shut, working off a swamped queue could take many times as long again. */
    if (course->stage == STAGE_COOLDOWN)
        return grows || loop->backlog.is_swamped;
    return grows && course->measured_finished;
}

/* The workers take turns, so that an arrival wakes only one of them. */
static const struct arrivals *own_arrival(const struct conductor *conductor,
                                          struct worker *worker) {
    const struct arrivals *sending = &conductor->open.sending;
    struct arrivals *own = &worker->open.own;
    if (worker->seen_passes != conductor->gate.passes || own->number <= sending->number)
        *own = *sending;
    worker->seen_passes = conductor->gate.passes;
    while (own->number % conductor->job->workers != worker->index)
        arrivals_advance(own);
    return own;
}

/* Requests go in their order. One that is late is sent by the next worker whose turn comes, and one
 * that waited behind the cap by any. */
static bool may_send(const struct conductor *conductor, struct worker *worker) {
    const struct open_loop *loop = &conductor->open;
    return !conductor->finished && room_under_cap(conductor) > 0 &&
           (own_arrival(conductor, worker)->number < loop->arriving.number ||
            loop->unblocked_ns >= loop->sending.due_ns);
}

int64_t open_loop_step(struct conductor *conductor, struct worker *worker, int64_t now_ns) {
    struct open_loop *loop = &conductor->open;
    if (!loop->running && !conductor->course.open) {
        if (!conductor_meet_at_gate(conductor, worker, spare_connections(conductor, worker)))
            return NEVER_NS;
        start_schedule(conductor);
    }
    open_loop_catch_up(conductor, now_ns = clock_now_ns());
    int sent = 0;
    for (struct request_record request;
         sent < SENDS_PER_TURN && may_send(conductor, worker) && take_waiting(conductor, &request);
         sent++) {
        now_ns = clock_now_ns();
        request.lag_ns = max_i64(0, now_ns - max_i64(request.start_ns, loop->unblocked_ns));
        worker_send(worker, &request, now_ns);
    }
    if (!conductor->finished && is_overloaded(conductor, now_ns))
        conductor_end(conductor, worker, ENDING_OVERLOADED);
    if (!conductor->finished && course_measured_all(&conductor->course) && !conductor->course.open)
        conductor_end(conductor, worker, ENDING_COMPLETE);
    if (sent == SENDS_PER_TURN)
        return now_ns;
    if (accepts_arrivals(conductor)) {
        if (sent || now_ns >= worker->open.next_refill_ns) {
            worker_want_open(worker, spare_connections(conductor, worker));
            worker->open.next_refill_ns = now_ns + REFILL_EVERY_NS;
        }
        worker_open_some(worker);
    }
    const struct arrivals *own = own_arrival(conductor, worker);
    if (own->number < loop->arriving.number && room_under_cap(conductor) > 0)
        return now_ns;
    return !accepts_arrivals(conductor) ? NEVER_NS : max_i64(own->due_ns, loop->arriving.due_ns);
}
