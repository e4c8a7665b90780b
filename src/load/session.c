#include "load/session.h"

#include "base/memory.h"
#include "load/replica_choice.h"

struct step_state {
    int64_t ready_ns;
    uint32_t waits_left;
    bool is_past; /* its session was joined after it */
};

void sessions_init(struct sessions *sessions, struct class_state *classes, struct slots *slots,
                   size_t replica_count, size_t first_replica) {
    *sessions = (struct sessions){classes, slots,
                                  .live_by_replica = alloc_zeroed(replica_count, sizeof(int64_t)),
                                  .replica_count = replica_count, .next_replica = first_replica};
    TAILQ_INIT(&sessions->live);
}

static struct session *add_session(struct sessions *sessions, size_t request_class,
                                   uint32_t script) {
    struct session *session = alloc_zeroed(1, sizeof *session);
    struct class_state *own = &sessions->classes[request_class];
    session->request_class = (uint8_t)request_class;
    session->is_lone_request = !(own->spec.session_requests > 0);
    play_init(&session->play, &own->plays, script);
    session->steps = alloc_zeroed(session->play.script->step_count, sizeof *session->steps);
    session->replica = replica_least_loaded(sessions->live_by_replica, sessions->replica_count,
                                            &sessions->next_replica);
    sessions->live_by_replica[session->replica]++;
    sessions->live_count++;
    sessions->begun++;
    TAILQ_INSERT_TAIL(&sessions->live, session, place);
    return session;
}

static void pause_slot(struct sessions *sessions, struct session *session, struct cue cue,
                       int64_t ready_ns) {
    struct slot *slot = slots_add(sessions->slots);
    slot->session = session;
    slot->cue = cue;
    slot->is_primer = session->is_held;
    slot->needs_no_reply = slot->is_primer && !session->primers[session->primers_sent - 1].is_whole;
    slots_pause(sessions->slots, slot, ready_ns);
}

static void pause_step(struct sessions *sessions, struct session *session, uint32_t step) {
    pause_slot(sessions, session, (struct cue){step, play_step(&session->play, step)->passage},
               session->steps[step].ready_ns);
}

/* Counts its times from the join, which may be NULL for the session's start. */
static void lay_out_steps(struct session *session, const struct join *join) {
    const struct repertoire *repertoire = &session->play.plays->repertoire;
    int64_t start_ns = join ? -join->at_ns : 0;
    session->frontier_ns = start_ns;
    for (uint32_t i = 0; i < session->play.script->step_count; i++) {
        const struct step *step = play_step(&session->play, i);
        struct step_state *state = &session->steps[i];
        state->is_past = join && join->times[i].start_ns <= join->at_ns;
        if (state->is_past) {
            session->frontier_ns = max_i64(session->frontier_ns, start_ns + join->times[i].end_ns);
            continue;
        }
        session->steps_left++;
        for (uint32_t w = step->first_wait; w < step->first_wait + step->wait_count; w++) {
            uint32_t before = repertoire->scripts->waits[w].step;
            if (before != NO_STEP && !session->steps[before].is_past) {
                state->waits_left++;
                continue;
            }
            struct step_times past =
                join && before != NO_STEP ? join->times[before] : (struct step_times){0};
            state->ready_ns =
                max_i64(state->ready_ns, start_ns + follower_ready_ns(&repertoire->followers[w],
                                                                      past.start_ns, past.end_ns));
        }
    }
}

bool session_release(struct sessions *sessions, struct session *session, int64_t now_ns) {
    session->is_held = false;
    session->frontier_ns += now_ns;
    for (uint32_t i = 0; i < session->play.script->step_count; i++) {
        session->steps[i].ready_ns += now_ns;
        if (!session->steps[i].is_past && !session->steps[i].waits_left)
            pause_step(sessions, session, i);
    }
    return session->steps_left;
}

void sessions_begin(struct sessions *sessions, size_t request_class, int64_t idle_ns,
                    int64_t start_ns) {
    struct session *session =
        add_session(sessions, request_class,
                    repertoire_take(&sessions->classes[request_class].plays.repertoire));
    lay_out_steps(session, NULL);
    session_release(sessions, session, start_ns);
    session->frontier_ns = idle_ns;
}

/* A session's primers go one after another, ahead of all that is paused. */
static void pause_next_primer(struct sessions *sessions, struct session *session) {
    if (session->primers_sent == session->primer_count || session->has_failed) {
        sessions->priming--;
        return;
    }
    struct cue cue = session->primers[session->primers_sent++].cue;
    pause_slot(sessions, session, cue, 0);
}

void sessions_join(struct sessions *sessions, size_t request_class, struct join join,
                   uint32_t hurried_steps) {
    struct session *session = add_session(sessions, request_class, join.script);
    session->is_held = true;
    session->primers = join_primers(&join, &session->play, hurried_steps, &session->primer_count);
    lay_out_steps(session, &join);
    sessions->priming++;
    pause_next_primer(sessions, session);
}

int32_t session_send(const struct slot *slot, struct request_record *request) {
    struct session *session = slot->session;
    if (!session->first_id)
        session->first_id = request->id;
    session->in_flight++;
    request->session = session->first_id;
    request->turn = (uint16_t)(slot->cue.step + 1);
    request->request_class = session->request_class;
    if (session->is_lone_request)
        return 0;
    request->row = (int32_t)session->play.script->number;
    request->asked_output_tokens = play_output_tokens(&session->play, slot->cue.step);
    return play_send(&session->play, slot->cue, request);
}

static void wake_followers(struct sessions *sessions, struct session *session, uint32_t step,
                           const struct request_record *request) {
    const struct repertoire *repertoire = &session->play.plays->repertoire;
    for (uint32_t next = repertoire->first_followers[session->play.script->first_step + step];
         next;) {
        const struct follower *follower = &repertoire->followers[next - 1];
        struct step_state *state = &session->steps[follower->step];
        state->ready_ns = max_i64(state->ready_ns,
                                  follower_ready_ns(follower, request->start_ns, request->done_ns));
        if (!--state->waits_left)
            pause_step(sessions, session, follower->step);
        next = follower->next;
    }
}

bool session_finish(struct sessions *sessions, const struct slot *slot,
                    struct request_record *request) {
    struct session *session = slot->session;
    struct cue cue = slot->cue;
    if (!session->is_lone_request)
        play_finish(&session->play, cue, request);
    session->in_flight--;
    /* A user who stops a reply goes on with the conversation. */
    if (request->outcome != OUTCOME_OK && request->outcome != OUTCOME_ABANDONED &&
        !session->has_failed) {
        session->has_failed = true;
        if (session->steps_left > 1 && !session->is_held)
            slots_drop(sessions->slots, session);
    }
    if (session->is_held) {
        request->ends_session = !session->steps_left && !session->has_failed &&
                                session->primers_sent == session->primer_count;
        pause_next_primer(sessions, session);
        return false;
    }
    request->cycle_ns = max_i64(request->done_ns - session->frontier_ns, 0);
    session->frontier_ns += request->cycle_ns;
    if (session->has_failed)
        return !session->in_flight;
    wake_followers(sessions, session, cue.step, request);
    request->ends_session = !--session->steps_left;
    return request->ends_session;
}

void session_end(struct sessions *sessions, struct session *session) {
    TAILQ_REMOVE(&sessions->live, session, place);
    sessions->live_by_replica[session->replica]--;
    sessions->live_count--;
    play_fini(&session->play);
    free(session->steps);
    free(session->primers);
    free(session);
}

void sessions_end_all(struct sessions *sessions) {
    slots_drop(sessions->slots, NULL);
    for (struct session *session = TAILQ_FIRST(&sessions->live), *next; session; session = next) {
        next = TAILQ_NEXT(session, place);
        session_end(sessions, session);
    }
}

void sessions_fini(struct sessions *sessions) {
    sessions_end_all(sessions);
    free(sessions->live_by_replica);
}
