/* A pacer decides when requests start. There is one for each kind of load. */
#pragma once

#include "load/scheduler.h"

struct pacer {
    void (*init)(struct scheduler *scheduler);
    /* As scheduler_next, for a point that has not ended. */
    struct decision (*next)(struct scheduler *scheduler, struct worker_part *part, int64_t now_ns,
                            struct dispatch *dispatch);
    /* Called once the scheduler has counted the request as finished. */
    void (*finish)(struct scheduler *scheduler, struct worker_part *part, struct dispatch *dispatch,
                   const struct reply_view *reply);
    /* With sessions: called last, when a step has finished. It must end a session that has ended.
     */
    void (*after_step)(struct scheduler *scheduler, struct session *session, bool has_ended,
                       int64_t done_ns);
    /* The mean time from one start to the next. NULL if there is no telling. */
    double (*start_gap_ns)(const struct scheduler *scheduler);
    /* For a staggered start. How many tokens the next request of the warm-up is to make as an
     * opener, or 0 if it is none. */
    double (*opener_tokens)(const struct scheduler *scheduler);
    /* For a staggered start. Prepares for the window to open again, or returns false. */
    bool (*reopen)(struct scheduler *scheduler);
    bool warms_up_in_order; /* see struct generator_settings */
};

extern const struct pacer concurrency_pacer, batch_pacer, rate_pacer, trace_pacer, rate_plan_pacer,
    session_pacer;

/* The scheduler's services to a pacer. */

/* The next request of a stage, with its id, class and lengths. */
struct request_record scheduler_draw(struct scheduler *scheduler, enum stage stage);
/* Makes it a request of that class, with lengths to suit. */
void scheduler_give_class(const struct scheduler *scheduler, struct request_record *request,
                          size_t index, struct random *random);
/* Gives the dispatch, whose record is drawn, the slot that is ready, and its prompt and replica. */
struct decision scheduler_start(struct scheduler *scheduler, struct worker_part *part,
                                int64_t now_ns, struct dispatch *dispatch);
struct decision scheduler_start_in(struct scheduler *scheduler, struct worker_part *part,
                                   struct slot *slot, int64_t now_ns, struct dispatch *dispatch);
/* Lets all workers through, if the last of them has reached the barrier. */
bool scheduler_pass_barrier(struct scheduler *scheduler);
/* For a worker that could not pass: to open its connections, or else to wait for the others. */
struct decision scheduler_hold_at_barrier(const struct scheduler *scheduler,
                                          const struct worker_part *part, int64_t connections);

static inline struct decision decision_to_wait(int64_t wake_ns) {
    return (struct decision){.action = ACTION_WAIT, .wake_ns = wake_ns};
}
