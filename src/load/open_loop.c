#include "load/open_loop.h"

#include <math.h>

#include "load/worker.h"

#define REFILL_EVERY_NS (250 * NS_PER_MS)

enum { MOST_SPARES = 512, MOST_FITTED = 4000 /* more would stall the loop, and change little */ };

static int64_t room_under_cap(const struct worker *worker) {
    int32_t cap = worker->point->spec.max_concurrency;
    return cap ? cap - worker->pool.busy : INT64_MAX;
}

/* Enough for the arrivals that come while their replacements are being opened. */
static void want_spare_connections(struct worker *worker) {
    double opening_s = ns_to_s(min_i64(worker->pool.connect_ns, NS_PER_S / 4) + NS_PER_MS);
    const struct point_spec *spec = &worker->point->spec;
    int64_t spares = 2 + llround(fmin(3 * spec->load * opening_s, MOST_SPARES));
    if (spec->kind == LOAD_TRACE)
        spares = 2 + trace_due_within(&worker->job->workload->trace, worker->open.arriving.number,
                                      llround(3e9 * spec->load * opening_s), MOST_SPARES);
    pool_want_open(&worker->pool, min_i64(spares, room_under_cap(worker)));
}

static bool accepts_arrivals(const struct worker *worker) {
    const struct open_loop *loop = &worker->open;
    const struct course *course = &worker->course;
    if (!loop->running || !course_wants_more(course))
        return false;
    return course->stage != STAGE_COOLDOWN || loop->arriving.due_ns <= loop->cooldown_end_ns;
}

void open_loop_catch_up(struct worker *worker, int64_t at_ns) {
    struct open_loop *loop = &worker->open;
    struct course *course = &worker->course;
    struct point_recording *point = worker->point;
    while (loop->arriving.due_ns <= at_ns && accepts_arrivals(worker)) {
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
            continue;
        if (!point->window_start_ns)
            point->window_start_ns = due_ns;
        int64_t life_ns = course_typical_life_ns(course);
        loop->cooldown_end_ns = life_ns ? due_ns + life_ns : NEVER_NS;
        /* Look one ahead, so that the window is shut before any later output is counted. */
        course_advance(course, loop->arriving.due_ns);
        if (course->stage == STAGE_COOLDOWN && point->spec.window == WINDOW_STEADY)
            point->window_end_ns = due_ns;
    }
}

void open_loop_note_finished(struct worker *worker, const struct request_record *request) {
    if (worker->open.cooldown_end_ns == NEVER_NS)
        worker->open.cooldown_end_ns = request->done_ns;
    if (room_under_cap(worker) == 0)
        worker->open.unblocked_ns = request->done_ns;
}

static bool take_waiting(struct worker *worker, struct request_record *request) {
    struct open_loop *loop = &worker->open;
    if (loop->sending.number == loop->arriving.number)
        return false;
    enum stage stage = STAGE_WARMUP;
    while (stage < STAGE_COOLDOWN && loop->sending.number >= loop->stage_ends[stage])
        stage++;
    *request = worker_draw_request(worker, stage);
    request->start_ns = loop->sending.due_ns;
    arrivals_advance(&loop->sending);
    return true;
}

void open_loop_cancel_waiting(struct worker *worker) {
    for (struct request_record request; take_waiting(worker, &request);) {
        request.outcome = OUTCOME_CANCELLED;
        request.done_ns = clock_now_ns();
        worker_keep(worker, &request, 0);
    }
}

/* At the outset, and again when the warm-up of a whole window has drained. */
static void start_schedule(struct worker *worker) {
    struct open_loop *loop = &worker->open;
    const struct point_spec *spec = &worker->point->spec;
    if (!loop->connecting)
        want_spare_connections(worker);
    loop->connecting = !pool_open_some(&worker->pool);
    if (loop->connecting)
        return;
    *loop = (struct open_loop){.running = true};
    arrivals_init(&loop->arriving, spec->load, spec->arrival_shape, worker->job->seed,
                  clock_now_ns());
    loop->arriving.trace = spec->kind == LOAD_TRACE ? &worker->job->workload->trace : NULL;
    if (spec->exact_rate) {
        double expected =
            fmax((double)spec->measure.requests, spec->load * ns_to_s(spec->measure.duration_ns));
        int64_t count = llround(fmin(expected, MOST_FITTED));
        /* As vLLM has it, a whole window's first request waits a gap too. */
        arrivals_fit(&loop->arriving,
                     count - (spec->window == WINDOW_WHOLE && expected <= MOST_FITTED),
                     (double)count);
    }
    loop->sending = loop->arriving;
    course_advance(&worker->course, loop->arriving.due_ns);
}

static bool is_overloaded(struct worker *worker, int64_t now_ns) {
    struct open_loop *loop = &worker->open;
    struct backlog_mark mark = {now_ns, loop->arriving.number,
                                loop->arriving.number - worker->course.open};
    bool grows = backlog_keeps_growing(&loop->backlog, mark, worker->point->spec.arrival_shape);
    /* Once the window has shut, working off a swamped queue could take many times as long again. */
    if (worker->course.stage == STAGE_COOLDOWN)
        return grows || loop->backlog.is_swamped;
    return grows && worker->course.measured_finished;
}

int64_t open_loop_step(struct worker *worker, int64_t now_ns) {
    struct open_loop *loop = &worker->open;
    if (!loop->running && !worker->course.open)
        start_schedule(worker);
    open_loop_catch_up(worker, now_ns);
    int sent = 0;
    for (struct request_record request;
         sent < SENDS_PER_TURN && room_under_cap(worker) > 0 && take_waiting(worker, &request);
         sent++) {
        now_ns = clock_now_ns();
        request.lag_ns = max_i64(0, now_ns - max_i64(request.start_ns, loop->unblocked_ns));
        stream_send(pool_take(&worker->pool), &request, now_ns);
    }
    /* A whole window sends exactly its requests, whatever the backlog. */
    if (worker->point->spec.window == WINDOW_STEADY && is_overloaded(worker, now_ns)) {
        worker_end_early(worker, ENDING_OVERLOADED, OUTCOME_CANCELLED, "the server was overloaded");
        return NEVER_NS;
    }
    worker->finished = course_measured_all(&worker->course) && !worker->course.open;
    if (sent == SENDS_PER_TURN)
        return now_ns;
    if (!accepts_arrivals(worker))
        return NEVER_NS;
    if (sent || now_ns >= loop->next_refill_ns) {
        want_spare_connections(worker);
        loop->next_refill_ns = now_ns + REFILL_EVERY_NS;
    }
    pool_open_some(&worker->pool);
    return loop->arriving.due_ns;
}
