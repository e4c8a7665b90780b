/* The live sessions of a point. Each plays a script, and pauses a slot for every step that no
 * longer waits for another. */
#pragma once

#include "load/class_state.h"
#include "load/joining.h"
#include "load/slot.h"

struct session {
    struct play play;
    uint8_t request_class;
    bool is_lone_request; /* of a class without sessions: its play has only its timing */
    struct step_state *steps;
    uint32_t steps_left, in_flight;
    size_t replica;
    int64_t first_id;
    int64_t frontier_ns; /* when its latest request ended, or its user fell idle before the first */
    bool has_failed;
    /* A joined session is held, with its times counted from its release, while its primers go. */
    bool is_held;
    struct primer *primers;
    size_t primer_count, primers_sent;
    TAILQ_ENTRY(session) place;
};

struct sessions {
    struct class_state *classes;
    struct slots *slots;
    TAILQ_HEAD(, session) live;
    int64_t *live_by_replica;
    size_t replica_count, next_replica;
    int64_t live_count, begun;
    int64_t priming; /* sessions with primers to go */
};

/* The sessions must not move afterwards. */
void sessions_init(struct sessions *sessions, struct class_state *classes, struct slots *slots,
                   size_t replica_count, size_t first_replica);
/* Begins the class's next session at `start_ns`, for a user who has been idle since `idle_ns`.
 */
void sessions_begin(struct sessions *sessions, size_t request_class, int64_t idle_ns,
                    int64_t start_ns);
/* Begins a session part-way through, and holds it. See join_primers for `hurried_steps`. */
void sessions_join(struct sessions *sessions, size_t request_class, struct join join,
                   uint32_t hurried_steps);
/* Lets a held session go on, once it is primed. Returns whether it has anything left to send. */
bool session_release(struct sessions *sessions, struct session *session, int64_t now_ns);
/* Fills in what the session knows of the slot's request, whose record is drawn. Returns an estimate
 * of its prompt's tokens. */
int32_t session_send(const struct slot *slot, struct request_record *request);
/* Returns whether the slot's session has ended. */
bool session_finish(struct sessions *sessions, const struct slot *slot,
                    struct request_record *request);
void session_end(struct sessions *sessions, struct session *session);
/* Nothing may be in flight. */
void sessions_end_all(struct sessions *sessions);
void sessions_fini(struct sessions *sessions);
