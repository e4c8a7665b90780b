#include "load/open_loop.h"

#include <math.h>

#include "load/pacer.h"
#include "load/plan_stages.h"

#define REFILL_EVERY_NS (250 * NS_PER_MS)

enum { MOST_SPARES = 512, MOST_FITTED = 4000 /* more would stall the loop, and change little */ };

static void init_rate(struct scheduler *scheduler) {
    const struct shard *shard = &scheduler->settings.shard;
    scheduler->open.max_in_flight =
        part_of(scheduler->point->spec.max_concurrency, shard->index, shard->count);
}

static void init_trace(struct scheduler *scheduler) {
    init_rate(scheduler);
    scheduler->open.trace = &scheduler->settings.workload->trace;
}

static double rate_start_gap_ns(const struct scheduler *scheduler) {
    return 1e9 / scheduler->point->spec.load;
}

static int64_t room_under_cap(const struct scheduler *scheduler) {
    int64_t cap = scheduler->open.max_in_flight;
    return cap ? cap - scheduler->in_flight : INT32_MAX;
}

/* Enough for the arrivals that come while their replacements are being opened. */
static int64_t spare_connections(const struct scheduler *scheduler,
                                 const struct worker_part *part) {
    const struct scheduler_settings *settings = &scheduler->settings;
    const struct open_loop *loop = &scheduler->open;
    double opening_s = ns_to_s(min_i64(part->connect_ns, NS_PER_S / 4) + NS_PER_MS);
    /* At a rate this is a count of arrivals; in a trace, seconds of the trace's own time. */
    double reach = 3 * point_spec_peak_load(&scheduler->point->spec) * opening_s;
    int64_t arrivals = loop->trace
                           ? trace_due_within(loop->trace, loop->arriving.number,
                                              llround(1e9 * reach), MOST_SPARES)
                           : llround(fmin(reach / (double)settings->shard.count, MOST_SPARES));
    return min_i64(2 * (int64_t)settings->replica_count + arrivals / settings->workers,
                   part_of(room_under_cap(scheduler), part->index, settings->workers));
}

static bool accepts_arrivals(const struct scheduler *scheduler) {
    const struct open_loop *loop = &scheduler->open;
    const struct stage_tracker *stages = &scheduler->stages;
    if (!loop->running || scheduler->has_ended || !stage_tracker_wants_more(stages))
        return false;
    return stages->stage != STAGE_COOLDOWN || loop->arriving.due_ns <= loop->cooldown_end_ns;
}

/* So that the measured arrivals do not depend on how long the warm-up took. */
static void restart_arrivals(struct scheduler *scheduler) {
    struct open_loop *loop = &scheduler->open;
    arrivals_restart_at(&loop->sending, loop->arriving.place);
    arrivals_restart_at(&loop->arriving, loop->arriving.place);
    loop->version++;
    scheduler->wakes_workers = true;
}

/* Returns whether a rate plan has begun just now, so that the next arrival is another. */
static bool begin_plan(struct scheduler *scheduler) {
    struct open_loop *loop = &scheduler->open;
    int64_t place = loop->arriving.place;
    if (!plan_stages_begin(scheduler, &loop->arriving))
        return false;
    arrivals_follow_plan(&loop->sending, &scheduler->point->spec.rate_plan, place,
                         scheduler->stages.plan_start_ns);
    loop->version++;
    return true;
}

static void admit_next(struct scheduler *scheduler) {
    struct open_loop *loop = &scheduler->open;
    struct stage_tracker *stages = &scheduler->stages;
    int64_t due_ns = loop->arriving.due_ns;
    if (stages->stage == STAGE_WARMUP || stages->fixed_start_ns)
        stage_tracker_advance(stages, due_ns);
    if (stages->draining) {
        loop->running = false;
        return;
    }
    if (begin_plan(scheduler))
        return;
    enum stage stage = stages->stage;
    if (stage == STAGE_MEASURE && !stages->admitted && stages->spec->start == START_STAGGERED &&
        !stages->fixed_start_ns)
        restart_arrivals(scheduler);
    stage_tracker_admit(stages, due_ns);
    arrivals_advance(&loop->arriving);
    for (enum stage later = stage; later < STAGE_COOLDOWN; later++)
        loop->stage_ends[later] = loop->arriving.number;
    if (stage != STAGE_MEASURE)
        return;
    if (!scheduler->window_start_ns)
        scheduler->window_start_ns = due_ns;
    int64_t latency_ns = stage_tracker_mean_latency_ns(stages);
    /* A burst's waits are in the mean, and a cool-down need only outlast the work itself. */
    if (stages->plan_end_ns)
        latency_ns = min_i64(latency_ns, 2 * stages->early_latency_ns);
    loop->cooldown_end_ns = latency_ns ? due_ns + latency_ns : NEVER_NS;
    stages->is_unsettled = !backlog_is_settled(&loop->backlog);
    /* Look one ahead, so that the window is shut before any later output is counted. */
    stage_tracker_advance(stages, loop->arriving.due_ns);
    if (stages->stage == STAGE_COOLDOWN && stages->spec->window == WINDOW_STEADY &&
        (!scheduler->window_end_ns || (stages->plan_end_ns && stages->cap)))
        scheduler->window_end_ns = due_ns;
}

void open_loop_admit_until(struct scheduler *scheduler, int64_t at_ns) {
    while (scheduler->open.arriving.due_ns <= at_ns && accepts_arrivals(scheduler))
        admit_next(scheduler);
    scheduler->next_due_ns =
        accepts_arrivals(scheduler) ? scheduler->open.arriving.due_ns : NEVER_NS;
}

static void finish(struct scheduler *scheduler, struct worker_part *part, struct dispatch *dispatch,
                   const struct reply_view *reply) {
    (void)part;
    (void)reply;
    const struct request_record *request = &dispatch->record;
    backlog_note_finish(&scheduler->open.backlog, request);
    if (scheduler->open.cooldown_end_ns == NEVER_NS)
        scheduler->open.cooldown_end_ns = request->done_ns;
    if (room_under_cap(scheduler) == 1)
        scheduler->open.unblocked_ns = request->done_ns;
}

bool open_loop_take_waiting(struct scheduler *scheduler, struct request_record *request) {
    struct open_loop *loop = &scheduler->open;
    if (loop->sending.number == loop->arriving.number)
        return false;
    enum stage stage = STAGE_WARMUP;
    while (stage < STAGE_COOLDOWN && loop->sending.number >= loop->stage_ends[stage])
        stage++;
    *request = scheduler_draw(scheduler, stage);
    request->start_ns = loop->sending.due_ns;
    arrivals_advance(&loop->sending);
    return true;
}

static double nominal_rate_per_s(const struct scheduler *scheduler) {
    const struct trace *trace = scheduler->open.trace;
    double rate_per_s = scheduler->point->spec.load / (double)scheduler->settings.shard.count;
    int64_t span_ns = trace ? trace_due_ns(trace, (int64_t)trace->row_count) : 0;
    return !trace    ? rate_per_s
           : span_ns ? rate_per_s * (double)trace->row_count / ns_to_s(span_ns)
                     : 0;
}

/* Makes the measured requests, if they are not too many, arrive at just the rate. */
static void fit_to_window(struct arrivals *arrivals, const struct point_spec *spec) {
    double expected =
        spec->fitted_arrivals > 0 ? spec->fitted_arrivals : point_spec_least_arrivals(spec);
    bool is_one_run = expected <= MOST_FITTED;
    int64_t count = llround(fmin(expected, MOST_FITTED));
    /* As vLLM has it, a whole window's first request waits a gap too. A staggered start begins the
     * fit with the window, so its gaps need not repeat. */
    arrivals_fit(arrivals, count - (spec->window == WINDOW_WHOLE && is_one_run), (double)count,
                 is_one_run && spec->start == START_TOGETHER);
}

/* Makes each stretch about as long as a point's cap offer just the rate. That is many latencies, so
 * queues form as by chance. It goes by the workload alone, so that every server gets the same. */
static void fit_to_stretches(struct arrivals *arrivals, const struct scheduler *scheduler) {
    const double fewest = 10, usual_token_s = 0.02;
    double stretch_s = fmax(ns_to_s(SHORTEST_CAP_NS),
                            CAP_IN_LATENCIES * usual_token_s * scheduler->openers.mean_tokens);
    double count = round(fmin(fmax(scheduler->point->spec.load * stretch_s, fewest), MOST_FITTED));
    arrivals_fit(arrivals, (int64_t)count, count, false);
}

/* At the outset, and again when the warm-up of a whole window has drained. */
static void start_schedule(struct scheduler *scheduler, int64_t now_ns) {
    const struct scheduler_settings *settings = &scheduler->settings;
    const struct point_spec *spec = &scheduler->point->spec;
    struct open_loop *loop = &scheduler->open;
    *loop = (struct open_loop){.trace = loop->trace,
                               .max_in_flight = loop->max_in_flight,
                               .running = true,
                               .version = loop->version + 1};
    loop->backlog.offered_per_s = nominal_rate_per_s(scheduler);
    arrivals_init(&loop->arriving, plan_stages_first_rate(spec), spec->arrival_shape,
                  settings->seed, settings->shard.start_ns ? settings->shard.start_ns : now_ns);
    loop->arriving.trace = loop->trace;
    if (spec->exact_rate)
        fit_to_window(&loop->arriving, spec);
    else if (spec->start == START_STAGGERED && point_spec_is_random(spec))
        fit_to_stretches(&loop->arriving, scheduler);
    arrivals_take_shard(&loop->arriving, settings->shard.index, settings->shard.count);
    loop->sending = loop->arriving;
    stage_tracker_advance(&scheduler->stages, loop->arriving.due_ns);
    begin_plan(scheduler);
}

/* Samples the backlog, and returns whether overload ends the point. It never ends a whole window,
 * which sends exactly its requests, and one machine of several cannot end a point. */
static bool detect_overload(struct scheduler *scheduler, int64_t now_ns) {
    struct open_loop *loop = &scheduler->open;
    struct stage_tracker *stages = &scheduler->stages;
    if (stages->spec->rate_plan.count)
        return plan_stages_drain_is_too_long(scheduler, now_ns);
    struct backlog_mark mark = {now_ns, loop->arriving.number,
                                loop->arriving.number - stages->unfinished};
    bool grows = backlog_detect_growth(&loop->backlog, mark, stages->spec->arrival_shape);
    stages->is_overloaded |= grows;
    if (stages->spec->window == WINDOW_WHOLE || scheduler->settings.shard.start_ns)
        return false;
    /* Once the window has shut, working off a saturated server's queue could take many times as
     * long again. */
    if (stages->stage == STAGE_COOLDOWN)
        return grows || loop->backlog.is_saturated;
    return grows && stages->measured.finished;
}

/* The workers take turns, so that an arrival wakes only one of them. */
static void seek_own_arrival(const struct scheduler *scheduler, struct worker_part *part) {
    const struct arrivals *sending = &scheduler->open.sending;
    struct arrivals *own = &part->open.own;
    if (part->open.seen_version != scheduler->open.version || own->number <= sending->number)
        *own = *sending;
    part->open.seen_version = scheduler->open.version;
    while (own->number % scheduler->settings.workers != part->index)
        arrivals_advance(own);
}

/* Requests go in their order. One that is late is sent by the next worker whose turn comes, and one
 * that waited behind the cap by any. */
static bool may_send(const struct scheduler *scheduler, const struct worker_part *part) {
    const struct open_loop *loop = &scheduler->open;
    return room_under_cap(scheduler) > 0 && (part->open.own.number < loop->arriving.number ||
                                             loop->unblocked_ns >= loop->sending.due_ns);
}

static struct decision wait_for_arrival(const struct scheduler *scheduler, struct worker_part *part,
                                        int64_t now_ns) {
    if (!accepts_arrivals(scheduler))
        return (struct decision){.action = ACTION_WAIT, .wake_ns = NEVER_NS, .sets_spares = true};
    struct decision decision =
        decision_to_wait(max_i64(part->open.own.due_ns, scheduler->open.arriving.due_ns));
    if (now_ns >= part->open.next_refill_ns) {
        decision.sets_spares = true;
        decision.connections = spare_connections(scheduler, part);
        part->open.next_refill_ns = now_ns + REFILL_EVERY_NS;
    }
    return decision;
}

/* A long measured request must meet the same load to its end, and shortened requests make that
 * cheap. Behind a growing queue, more would only lengthen the drain. */
static void prolong_cooldown(struct scheduler *scheduler, int64_t now_ns) {
    struct open_loop *loop = &scheduler->open;
    const struct stage_tracker *stages = &scheduler->stages;
    double usual = loop->backlog.offered_per_s * ns_to_s(stage_tracker_typical_latency_ns(stages));
    if (stages->stage == STAGE_COOLDOWN && stages->spec->start == START_STAGGERED &&
        !stages->is_overloaded && (double)stages->unfinished <= usual + 4 * sqrt(usual) + 4 &&
        now_ns <= loop->cooldown_end_ns)
        loop->cooldown_end_ns = max_i64(
            loop->cooldown_end_ns, now_ns + 2 * (scheduler->next_review_ns - now_ns) + NS_PER_S);
}

static struct decision next(struct scheduler *scheduler, struct worker_part *part, int64_t now_ns,
                            struct dispatch *dispatch) {
    struct open_loop *loop = &scheduler->open;
    struct request_record *request = &dispatch->record;
    if (!loop->running && !scheduler->stages.unfinished) {
        if (!scheduler_pass_barrier(scheduler))
            return scheduler_hold_at_barrier(scheduler, part, spare_connections(scheduler, part));
        start_schedule(scheduler, now_ns);
        return (struct decision){.action = ACTION_ASK_AGAIN};
    }
    prolong_cooldown(scheduler, now_ns);
    open_loop_admit_until(scheduler, now_ns);
    if (detect_overload(scheduler, now_ns))
        scheduler_end(scheduler, ENDING_OVERLOADED, now_ns);
    else if (stage_tracker_measured_all(&scheduler->stages) && !scheduler->stages.unfinished &&
             !plan_stages_go_on(scheduler, now_ns))
        scheduler_end(scheduler, ENDING_COMPLETE, now_ns);
    if (scheduler->has_ended)
        return (struct decision){.action = ACTION_STOP};
    seek_own_arrival(scheduler, part);
    if (!may_send(scheduler, part) || !open_loop_take_waiting(scheduler, request))
        return wait_for_arrival(scheduler, part, now_ns);
    request->lag_ns = max_i64(0, now_ns - max_i64(request->start_ns, loop->unblocked_ns));
    part->open.next_refill_ns = 0; /* it takes a spare connection */
    return scheduler_start(scheduler, part, now_ns, dispatch);
}

/* The first request has the mean length, and by Little's law a running server holds as many
 * requests as arrive while it lasts. Those get lengths that leave them, at its end, with what a
 * running server's have left. Otherwise the long requests would take many latencies to build up. */
static double opener_tokens(const struct scheduler *scheduler) {
    const struct openers *openers = &scheduler->openers;
    const struct flight *first = TAILQ_FIRST(&scheduler->flights);
    double share =
        first ? flight_tokens_made(first, &scheduler->answers) / openers->mean_tokens : 0;
    if (scheduler->stages.finished || share >= 1 || scheduler->settings.whole_replies)
        return 0;
    return (1 - share) * openers->mean_tokens + openers_tokens_left(openers, share);
}

static bool reopen(struct scheduler *scheduler) {
    struct open_loop *loop = &scheduler->open;
    if (loop->sending.number != loop->arriving.number)
        return false;
    loop->stage_ends[STAGE_WARMUP] = loop->arriving.number;
    /* A cool-down may have let arrivals lapse, so a new schedule begins once it has drained. */
    loop->running = scheduler->stages.stage == STAGE_MEASURE;
    return true;
}

const struct pacer rate_pacer = {.init = init_rate,
                                 .opener_tokens = opener_tokens,
                                 .reopen = reopen,
                                 .next = next,
                                 .finish = finish,
                                 .start_gap_ns = rate_start_gap_ns};
const struct pacer rate_plan_pacer = {
    .init = init_rate, .next = next, .finish = finish, .start_gap_ns = rate_start_gap_ns};
const struct pacer trace_pacer = {.init = init_trace, .next = next, .finish = finish};
