#include "load/session_loop.h"

#include "base/memory.h"
#include "load/class_choice.h"
#include "load/pacer.h"
#include "load/plan_stages.h"

/* The scout's reply is long enough to show the time of a token. */
enum { SCOUT_INPUT_TOKENS = 32, SCOUT_OUTPUT_TOKENS = 16 };
/* On each replica. More would only queue, and might time out. */
enum { MOST_PRIMERS = 256, MOST_PRIMING_TOKENS = 1 << 20 };
/* A worker may have this many more in flight than the mean. */
enum { WORKER_SLACK = 4 };
enum { MOST_JOINED = 1000000 };

#define SHORTEST_OVERLOADED_NS (4 * NS_PER_S)

/* Zeroed, they are llmdyno's own. */
static const struct rules {
    double first_share, last_share; /* of a session's recorded time, between which it is joined */
    uint32_t hurried_steps;
    int64_t longest_priming_ns;
    int64_t longest_idle_ns, longest_session_idle_ns;
} scenario_rules[SCENARIOS] = {
    [SCENARIO_AGENTX] = {0.25, 0.75, .hurried_steps = 10, .longest_priming_ns = 1800 * NS_PER_S,
                         .longest_idle_ns = 10 * NS_PER_S,
                         .longest_session_idle_ns = 300 * NS_PER_S},
};

static const struct rules *rules_of(const struct scheduler *scheduler) {
    return &scenario_rules[scheduler->point->spec.scenario];
}

static bool is_at_a_rate(const struct scheduler *scheduler) { return !scheduler->streams; }

static bool joins_sessions(const struct scheduler *scheduler) {
    return scheduler->point->spec.start == START_STAGGERED;
}

static void init_joinings(struct scheduler *scheduler) {
    struct joinings *joinings = &scheduler->session_loop.joinings;
    joinings->count = scheduler->class_count;
    joinings->classes = alloc_zeroed(joinings->count, sizeof *joinings->classes);
    for (size_t i = 0; i < joinings->count; i++) {
        joining_init(&joinings->classes[i], &scheduler->classes[i].plays.repertoire,
                     !is_at_a_rate(scheduler));
        joinings->classes[i].share = class_share_of_sessions(&scheduler->point->spec, i);
    }
}

static void init(struct scheduler *scheduler) {
    const struct point_spec *spec = &scheduler->point->spec;
    const struct shard *shard = &scheduler->settings.shard;
    struct session_loop *loop = &scheduler->session_loop;
    if (spec->kind == LOAD_CONCURRENCY)
        scheduler->streams = max_i64(part_of((int64_t)spec->load, shard->index, shard->count), 1);
    loop->random = random_keyed(scheduler->settings.seed, ~(uint64_t)shard->index - 4);
    loop->population.rate_per_s = loop->backlog.offered_per_s =
        plan_stages_first_rate(spec) / (double)shard->count;
    if (joins_sessions(scheduler))
        init_joinings(scheduler);
}

/* Beginning sessions. */

static void begin_session(struct scheduler *scheduler, int64_t idle_ns, int64_t start_ns) {
    const struct shard *shard = &scheduler->settings.shard;
    if (scheduler->session_loop.sessions_left <= 0)
        return;
    scheduler->session_loop.sessions_left--;
    size_t index =
        class_of_session(&scheduler->point->spec, scheduler->settings.seed,
                         (uint64_t)(scheduler->sessions.begun * shard->count + shard->index));
    sessions_begin(&scheduler->sessions, index, idle_ns, start_ns);
}

static void end_session(struct scheduler *scheduler, struct session *session, int64_t now_ns) {
    int64_t idle_ns = session->frontier_ns;
    struct time_range rest = session->play.plays->repertoire.rest;
    session_end(&scheduler->sessions, session);
    if (!is_at_a_rate(scheduler))
        begin_session(
            scheduler, idle_ns,
            max_i64(idle_ns + time_range_draw(rest, &scheduler->session_loop.random), now_ns));
}

static void join_class(struct scheduler *scheduler, size_t index, int64_t count, uint64_t seed) {
    struct session_loop *loop = &scheduler->session_loop;
    struct joining *joining = &loop->joinings.classes[index];
    struct repertoire *repertoire = &scheduler->classes[index].plays.repertoire;
    const struct rules *rules = rules_of(scheduler);
    for (int64_t i = 0; i < count; i++) {
        double share = rules->first_share +
                       (rules->last_share - rules->first_share) * random_unit(&loop->random);
        sessions_join(&scheduler->sessions, index,
                      share > 0 ? joining_at(joining, repertoire_take(repertoire), share)
                                : joining_choose(joining, i, count, seed),
                      rules->hurried_steps);
    }
}

static void join_sessions(struct scheduler *scheduler, int64_t count) {
    struct session_loop *loop = &scheduler->session_loop;
    uint64_t seed = random_next(&loop->random);
    double shift = random_unit(&(struct random){seed});
    int64_t joined = 0;
    for (size_t i = 0; i < loop->joinings.count; i++) {
        int64_t up_to = joinings_live_up_to(&loop->joinings, i, count, shift);
        join_class(scheduler, i, up_to - joined, seed + i);
        joined = up_to;
    }
}

static int64_t mean_rest_ns(const struct scheduler *scheduler) {
    int64_t rest_ns = 0;
    for (size_t i = 0; i < scheduler->class_count; i++)
        rest_ns += llround(class_share_of_sessions(&scheduler->point->spec, i) *
                           (double)time_range_mean_ns(scheduler->classes[i].plays.repertoire.rest));
    return rest_ns;
}

static void release_sessions(struct scheduler *scheduler, int64_t now_ns) {
    struct sessions *sessions = &scheduler->sessions;
    for (struct session *session = TAILQ_FIRST(&sessions->live), *next; session; session = next) {
        next = TAILQ_NEXT(session, place);
        if (session->is_held && session->has_failed)
            session->frontier_ns = now_ns;
        if (session->is_held &&
            (session->has_failed || !session_release(sessions, session, now_ns)))
            end_session(scheduler, session, now_ns);
    }
    population_begin_round(&scheduler->session_loop.population, now_ns);
    scheduler->session_loop.is_holding = false;
    scheduler->wakes_workers = true;
}

static void start_arrivals(struct scheduler *scheduler, int64_t now_ns) {
    const double fewest_fitted = 10, most_fitted = 4000;
    const struct point_spec *spec = &scheduler->point->spec;
    struct session_loop *loop = &scheduler->session_loop;
    double rate_per_s = loop->population.rate_per_s;
    /* Among sessions that are already there, the next is not due at once. */
    double first_s = joins_sessions(scheduler) ? random_unit(&loop->random) / rate_per_s : 0;
    arrivals_init(&loop->arrivals, rate_per_s, spec->arrival_shape, random_next(&loop->random),
                  now_ns + llround(first_s * 1e9));
    /* Over a shorter stretch, an exact rate would smooth away the bursts that make queues. */
    double stretch = spec->exact_rate
                         ? point_spec_least_arrivals(spec) / (double)scheduler->settings.shard.count
                         : rate_per_s * ns_to_s(SHORTEST_CAP_NS);
    double fitted = round(fmin(fmax(stretch, fewest_fitted), most_fitted));
    if (spec->exact_rate || joins_sessions(scheduler))
        arrivals_fit(&loop->arrivals, (int64_t)fitted, fitted, false);
    plan_stages_begin(scheduler, &loop->arrivals);
}

static void enter(struct scheduler *scheduler, enum session_phase phase, int64_t now_ns) {
    scheduler->session_loop.phase = phase;
    scheduler->session_loop.phase_start_ns = now_ns;
}

static void start_playing(struct scheduler *scheduler, int64_t now_ns) {
    const struct point_spec *spec = &scheduler->point->spec;
    struct session_loop *loop = &scheduler->session_loop;
    enter(scheduler, SESSIONS_PLAYING, now_ns);
    loop->sessions_left = INT64_MAX;
    if (!joins_sessions(scheduler))
        stage_tracker_advance(&scheduler->stages, now_ns);
    if (spec->plays_once && scheduler->stages.stage == STAGE_MEASURE)
        loop->sessions_left = (int64_t)scheduler->classes->plays.repertoire.scripts->count;
    if (is_at_a_rate(scheduler))
        start_arrivals(scheduler, now_ns);
    release_sessions(scheduler, now_ns);
    /* Users who think begin one after another, or they would come in bursts ever after. */
    int64_t spread_ns = mean_rest_ns(scheduler);
    for (int64_t i = scheduler->sessions.live_count; i < scheduler->streams; i++) {
        int64_t start_ns =
            now_ns + llround((double)spread_ns * (double)i / (double)scheduler->streams);
        begin_session(scheduler, start_ns, start_ns);
    }
}

static void start_priming(struct scheduler *scheduler, int64_t now_ns) {
    struct session_loop *loop = &scheduler->session_loop;
    enter(scheduler, SESSIONS_PRIMING, now_ns);
    joinings_set_pace(&loop->joinings, loop->joinings.pace);
    double live = is_at_a_rate(scheduler) ? loop->population.rate_per_s * loop->joinings.session_s
                                          : (double)scheduler->streams;
    loop->population.expected = round(fmin(live, MOST_JOINED));
    join_sessions(scheduler, (int64_t)loop->population.expected);
}

/* Sending. */

static int64_t cap_of(const struct scheduler *scheduler) {
    const struct shard *shard = &scheduler->settings.shard;
    return part_of(scheduler->point->spec.max_concurrency, shard->index, shard->count);
}

static bool has_room(const struct scheduler *scheduler) {
    return !cap_of(scheduler) || scheduler->in_flight < cap_of(scheduler);
}

/* Any worker may send any request, so one that has its share leaves the next to the others. */
static bool takes_next(struct scheduler *scheduler, const struct worker_part *part) {
    bool takes =
        (part->in_flight - WORKER_SLACK) * scheduler->settings.workers <= scheduler->in_flight;
    scheduler->wakes_workers |= !takes;
    return takes;
}

/* A request that prepares the point, and counts towards no stage's length. */
static struct request_record draw_unmeasured(struct scheduler *scheduler) {
    scheduler->stages.unfinished++;
    return scheduler_draw(scheduler, STAGE_WARMUP);
}

static struct decision send_alone(struct scheduler *scheduler, struct worker_part *part,
                                  int64_t now_ns, size_t request_class, int32_t output_tokens,
                                  struct dispatch *dispatch) {
    const struct workload *workload = &scheduler->settings.workload[request_class];
    dispatch->record = draw_unmeasured(scheduler);
    dispatch->record.request_class = (uint8_t)request_class;
    dispatch->record.asked_input_tokens = SCOUT_INPUT_TOKENS +
                                          (int32_t)workload->options->shared_prefix_tokens +
                                          prompts_shared_tokens(&workload->prompts);
    dispatch->record.asked_output_tokens =
        (int32_t)max_i64(output_tokens, scheduler->settings.fewest_output_tokens);
    dispatch->record.skipped_tokens = 1; /* its latency is no request's of the workload */
    return scheduler_start_in(scheduler, part, slots_add(&scheduler->slots), now_ns, dispatch);
}

static struct decision send_primer(struct scheduler *scheduler, struct worker_part *part,
                                   int64_t now_ns, struct dispatch *dispatch) {
    struct session_loop *loop = &scheduler->session_loop;
    int64_t replicas = (int64_t)scheduler->settings.replica_count;
    if (loop->primers >= MOST_PRIMERS * replicas ||
        loop->priming_tokens >= MOST_PRIMING_TOKENS * replicas || !has_room(scheduler) ||
        !takes_next(scheduler, part))
        return decision_to_wait(NEVER_NS);
    dispatch->record = draw_unmeasured(scheduler);
    struct decision decision = scheduler_start(scheduler, part, now_ns, dispatch);
    loop->primers++;
    loop->priming_tokens += dispatch->slot->flight.prompt_tokens;
    return decision;
}

static bool primer_is_due(const struct scheduler *scheduler) {
    const struct slot *first = slots_first(&scheduler->slots);
    return first && first->is_primer;
}

static struct decision next_priming(struct scheduler *scheduler, struct worker_part *part,
                                    int64_t now_ns, struct dispatch *dispatch) {
    struct session_loop *loop = &scheduler->session_loop;
    int64_t longest_ns = rules_of(scheduler)->longest_priming_ns;
    if ((longest_ns && (now_ns - loop->phase_start_ns > longest_ns || scheduler->failed)) ||
        (scheduler->window_start_ns && now_ns >= scheduler->window_start_ns)) {
        scheduler_end(scheduler, ENDING_UNPRIMED, now_ns);
        return (struct decision){.action = ACTION_STOP};
    }
    if (scheduler->refusals.backoff.until_ns > now_ns)
        return decision_to_wait(scheduler->refusals.backoff.until_ns);
    for (size_t i = 0; i < scheduler->class_count; i++)
        if (scheduler->classes[i].priming.unsent && scheduler->in_flight < MOST_PRIMERS &&
            has_room(scheduler))
            return send_alone(scheduler, part, now_ns, i, 1, dispatch);
    /* A prefix is prefilled once, and not by each session that has it. */
    if (scheduler->stages.is_priming)
        return decision_to_wait(NEVER_NS);
    if (primer_is_due(scheduler))
        return send_primer(scheduler, part, now_ns, dispatch);
    if (scheduler->sessions.priming)
        return decision_to_wait(NEVER_NS);
    start_playing(scheduler, now_ns);
    return (struct decision){.action = ACTION_ASK_AGAIN};
}

/* Playing. */

static void admit_arrivals(struct scheduler *scheduler, int64_t now_ns) {
    struct session_loop *loop = &scheduler->session_loop;
    struct sessions *sessions = &scheduler->sessions;
    for (; loop->arrivals.due_ns <= now_ns && loop->sessions_left > 0 &&
           sessions->live_count < MOST_JOINED;
         arrivals_advance(&loop->arrivals))
        begin_session(scheduler, loop->arrivals.due_ns, loop->arrivals.due_ns);
    if (scheduler->point->spec.rate_plan.count)
        return;
    int64_t arrived = sessions->begun - loop->added;
    struct backlog_mark mark = {now_ns, arrived, sessions->begun - sessions->live_count};
    scheduler->stages.is_overloaded |=
        backlog_detect_growth(&loop->backlog, mark, scheduler->point->spec.arrival_shape) ||
        sessions->live_count >= MOST_JOINED;
}

static void settle_population(struct scheduler *scheduler, int64_t now_ns) {
    struct session_loop *loop = &scheduler->session_loop;
    if (scheduler->sessions.priming)
        return;
    if (loop->is_holding)
        release_sessions(scheduler, now_ns);
    if (scheduler->stages.stage != STAGE_WARMUP || scheduler->stages.is_overloaded)
        return;
    int64_t missing =
        population_review(&loop->population, &loop->joinings, scheduler->sessions.live_count,
                          scheduler->in_flight, now_ns);
    scheduler->stages.is_overloaded |= loop->population.is_overloaded;
    loop->added += missing;
    loop->is_holding = missing > 0;
    join_sessions(scheduler, missing);
}

/* Joined sessions begin with nothing in flight, and a queue takes about a cycle to build up. */
static bool is_filling(const struct scheduler *scheduler, int64_t now_ns) {
    const double latencies = 1.5;
    const struct session_loop *loop = &scheduler->session_loop;
    const struct stage_tracker *stages = &scheduler->stages;
    if (!joins_sessions(scheduler) || scheduler->point->spec.scenario || scheduler->streams == 1 ||
        stages->is_overloaded)
        return false;
    if (is_at_a_rate(scheduler))
        return !loop->population.is_settled;
    if (loop->played == 0)
        return true;
    double latency_s = fmax(loop->played_latencies_s / loop->played, loop->joinings.latency_s);
    return ns_to_s(now_ns - loop->phase_start_ns) <
           loop->joinings.cycle_s - loop->joinings.latency_s + latencies * latency_s;
}

/* A window's figures say little of the workload while they are those of a few sessions. */
static bool has_too_few_sessions(const struct scheduler *scheduler) {
    enum { FEWEST_SESSIONS = 8 };
    const struct session_loop *loop = &scheduler->session_loop;
    return scheduler->sessions.begun - loop->ended_before_window < FEWEST_SESSIONS;
}

static void advance_stage(struct scheduler *scheduler, int64_t now_ns) {
    struct session_loop *loop = &scheduler->session_loop;
    struct stage_tracker *stages = &scheduler->stages;
    stages->is_unsettled = stages->stage == STAGE_WARMUP ? is_filling(scheduler, now_ns)
                                                         : has_too_few_sessions(scheduler);
    stages->cycle_ns = llround(loop->joinings.cycle_s * 1e9);
    stage_tracker_advance(stages, now_ns);
    if (stages->stage == STAGE_MEASURE && !scheduler->window_start_ns) {
        scheduler->window_start_ns = now_ns;
        loop->ended_before_window = scheduler->sessions.begun - scheduler->sessions.live_count;
    }
    if (stages->stage == STAGE_COOLDOWN && stages->spec->window == WINDOW_STEADY &&
        !scheduler->window_end_ns)
        scheduler->window_end_ns = now_ns;
}

/* A rate plan may pause, so its stages cannot wait for a request to move them on. They go by when
 * requests are due, however long those wait for their turn. */
static void follow_plan(struct scheduler *scheduler, int64_t now_ns) {
    struct stage_tracker *stages = &scheduler->stages;
    if (!stages->spec->rate_plan.count || stages->draining)
        return;
    bool was_measuring = stages->stage == STAGE_MEASURE;
    int64_t due_ns =
        min_i64(slots_next_ready_ns(&scheduler->slots), scheduler->session_loop.arrivals.due_ns);
    stage_tracker_advance(stages, was_measuring ? min_i64(due_ns, now_ns) : now_ns);
    plan_stages_begin(scheduler, &scheduler->session_loop.arrivals);
    if (was_measuring && stages->cap && stages->spec->window == WINDOW_STEADY)
        scheduler->window_end_ns = min_i64(scheduler->window_end_ns, now_ns);
}

static bool ends_overloaded(const struct scheduler *scheduler, int64_t now_ns) {
    const struct stage_tracker *stages = &scheduler->stages;
    if (stages->spec->rate_plan.count)
        return plan_stages_drain_is_too_long(scheduler, now_ns);
    return stages->is_overloaded && stages->spec->window == WINDOW_STEADY &&
           !scheduler->settings.shard.start_ns && stages->measured.finished &&
           now_ns - scheduler->window_start_ns >= SHORTEST_OVERLOADED_NS;
}

static bool has_played_all(const struct scheduler *scheduler) {
    return !scheduler->sessions.live_count && !scheduler->session_loop.sessions_left;
}

static struct decision wait_for(const struct scheduler *scheduler, int64_t wake_ns) {
    const struct session_loop *loop = &scheduler->session_loop;
    if (!is_at_a_rate(scheduler))
        return decision_to_wait(wake_ns);
    /* Requests are timed from when they were due, so a connection should be waiting. */
    return (struct decision){
        ACTION_WAIT, loop->sessions_left ? min_i64(wake_ns, loop->arrivals.due_ns) : wake_ns,
        .connections = 2 * (int64_t)scheduler->settings.replica_count, .sets_spares = true};
}

/* A whole window's warm-up has drained, and its sessions start afresh. */
static struct decision restart(struct scheduler *scheduler, int64_t now_ns) {
    sessions_end_all(&scheduler->sessions);
    for (size_t i = 0; i < scheduler->class_count; i++)
        repertoire_rewind(&scheduler->classes[i].plays.repertoire);
    start_playing(scheduler, now_ns);
    return (struct decision){.action = ACTION_ASK_AGAIN};
}

static struct decision send_when_due(struct scheduler *scheduler, struct worker_part *part,
                                     int64_t now_ns, struct dispatch *dispatch) {
    const struct session_loop *loop = &scheduler->session_loop;
    struct stage_tracker *stages = &scheduler->stages;
    if (rules_of(scheduler)->longest_idle_ns && !scheduler->in_flight)
        slots_hasten(&scheduler->slots, NULL,
                     max_i64(loop->idle_since_ns, loop->phase_start_ns) +
                         rules_of(scheduler)->longest_idle_ns);
    int64_t due_ns = slots_next_ready_ns(&scheduler->slots);
    if (!is_at_a_rate(scheduler))
        due_ns = max_i64(due_ns, scheduler->refusals.backoff.until_ns);
    if (due_ns > now_ns)
        return wait_for(scheduler, due_ns);
    if (!has_room(scheduler) || !takes_next(scheduler, part))
        return wait_for(scheduler, NEVER_NS);
    if (!stages->spec->rate_plan.count)
        advance_stage(scheduler, now_ns);
    if (!stage_tracker_wants_more(stages))
        return (struct decision){.action = ACTION_ASK_AGAIN};
    stage_tracker_admit(stages, now_ns);
    dispatch->record = scheduler_draw(scheduler, stages->stage);
    dispatch->record.lag_ns = max_i64(now_ns - max_i64(due_ns, loop->unblocked_ns), 0);
    dispatch->record.start_ns = is_at_a_rate(scheduler) ? due_ns : 0;
    return scheduler_start(scheduler, part, now_ns, dispatch);
}

static struct decision next_playing(struct scheduler *scheduler, struct worker_part *part,
                                    int64_t now_ns, struct dispatch *dispatch) {
    struct stage_tracker *stages = &scheduler->stages;
    follow_plan(scheduler, now_ns);
    if (stages->draining)
        return stages->unfinished ? decision_to_wait(NEVER_NS) : restart(scheduler, now_ns);
    if (has_played_all(scheduler))
        stage_tracker_stop_measuring(stages);
    if (stages->stage == STAGE_COOLDOWN && !stage_tracker_wants_more(stages)) {
        if (!stages->unfinished)
            scheduler_end(scheduler, ENDING_COMPLETE, now_ns);
        return stages->unfinished ? decision_to_wait(NEVER_NS)
                                  : (struct decision){.action = ACTION_STOP};
    }
    if (is_at_a_rate(scheduler))
        admit_arrivals(scheduler, now_ns);
    if (is_at_a_rate(scheduler) && joins_sessions(scheduler))
        settle_population(scheduler, now_ns);
    if (ends_overloaded(scheduler, now_ns)) {
        scheduler_end(scheduler, ENDING_OVERLOADED, now_ns);
        return (struct decision){.action = ACTION_STOP};
    }
    if (primer_is_due(scheduler))
        return send_primer(scheduler, part, now_ns, dispatch);
    return send_when_due(scheduler, part, now_ns, dispatch);
}

static struct decision next_unbegun(struct scheduler *scheduler, struct worker_part *part,
                                    int64_t now_ns) {
    int64_t replicas = (int64_t)scheduler->settings.replica_count;
    /* Sessions that pause need far fewer connections than there are of them. */
    int64_t connections =
        joins_sessions(scheduler) || is_at_a_rate(scheduler)
            ? replicas
            : part_of(scheduler->streams, part->index, scheduler->settings.workers);
    if (now_ns < scheduler->settings.shard.start_ns && !joins_sessions(scheduler))
        return decision_to_wait(scheduler->settings.shard.start_ns);
    if (!scheduler_pass_barrier(scheduler))
        return scheduler_hold_at_barrier(scheduler, part, connections);
    if (!joins_sessions(scheduler))
        start_playing(scheduler, now_ns);
    else if (rules_of(scheduler)->last_share > 0)
        start_priming(scheduler, now_ns);
    else
        enter(scheduler, SESSIONS_SCOUTING, now_ns);
    return (struct decision){.action = ACTION_ASK_AGAIN};
}

static size_t first_class_with_sessions(const struct scheduler *scheduler) {
    size_t index = 0;
    while (!(scheduler->classes[index].spec.session_requests > 0))
        index++;
    return index;
}

static struct decision next(struct scheduler *scheduler, struct worker_part *part, int64_t now_ns,
                            struct dispatch *dispatch) {
    switch (scheduler->session_loop.phase) {
    case SESSIONS_UNBEGUN:
        return next_unbegun(scheduler, part, now_ns);
    case SESSIONS_SCOUTING:
        return scheduler->in_flight
                   ? decision_to_wait(NEVER_NS)
                   : send_alone(scheduler, part, now_ns, first_class_with_sessions(scheduler),
                                SCOUT_OUTPUT_TOKENS, dispatch);
    case SESSIONS_PRIMING:
        return next_priming(scheduler, part, now_ns, dispatch);
    default:
        return next_playing(scheduler, part, now_ns, dispatch);
    }
}

/* Finishing. */

static struct pace pace_of_scout(const struct request_record *scout) {
    const double least_s = 1e-6;
    double latency_s = ns_to_s(scout->done_ns - scout->start_ns),
           tokens = scout->output_tokens > 0 ? record_tokens_per_choice(scout)
                                             : scout->asked_output_tokens;
    if (scout->outcome != OUTCOME_OK)
        return USUAL_PACE;
    double token_s = scout->events > 1 && tokens > 1
                         ? ns_to_s(scout->last_ns - scout->first_ns) / (tokens - 1)
                         : latency_s / fmax(tokens, 1);
    return (struct pace){fmax(latency_s - token_s * (tokens - 1), least_s), fmax(token_s, least_s)};
}

static void finish(struct scheduler *scheduler, struct worker_part *part, struct dispatch *dispatch,
                   const struct reply_view *reply) {
    (void)part;
    (void)reply;
    struct session_loop *loop = &scheduler->session_loop;
    const struct request_record *request = &dispatch->record;
    if (cap_of(scheduler) && scheduler->in_flight == cap_of(scheduler) - 1)
        loop->unblocked_ns = request->done_ns;
    loop->idle_since_ns = request->done_ns;
    if (loop->phase == SESSIONS_SCOUTING && !scheduler->has_ended) {
        loop->joinings.pace = pace_of_scout(request);
        start_priming(scheduler, request->done_ns);
    } else if (dispatch->slot->is_primer) {
        loop->primers--;
        loop->priming_tokens -= dispatch->slot->flight.prompt_tokens;
    } else if (dispatch->slot->session) {
        loop->played++;
        loop->played_latencies_s += ns_to_s(request->done_ns - request->start_ns);
        population_note(&loop->population, request);
    }
}

static void after_step(struct scheduler *scheduler, struct session *session, bool has_ended,
                       int64_t done_ns) {
    int64_t longest_idle_ns = rules_of(scheduler)->longest_session_idle_ns;
    if (has_ended)
        end_session(scheduler, session, done_ns);
    else if (longest_idle_ns && !session->in_flight && !session->is_held)
        slots_hasten(&scheduler->slots, session, done_ns + longest_idle_ns);
}

static double start_gap_ns(const struct scheduler *scheduler) {
    const struct stage_tracker *stages = &scheduler->stages;
    const struct session_loop *loop = &scheduler->session_loop;
    return (double)(stages->latest_start_ns - loop->phase_start_ns) /
           fmax(loop->played + (double)scheduler->in_flight, 1);
}

const struct pacer session_pacer = {.init = init,
                                    .next = next,
                                    .finish = finish,
                                    .after_step = after_step,
                                    .start_gap_ns = start_gap_ns};
