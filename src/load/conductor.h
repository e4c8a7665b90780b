/* What the workers of one point share: the schedule. It decides each request's stage, place and
 * prompt, so those do not depend on how many workers there are. A worker takes its lock to send a
 * request and to finish one, and never for a token. */
#pragma once

#include "load/closed_loop.h"
#include "load/course.h"
#include "load/load.h"
#include "load/open_loop.h"
#include "load/refusals.h"
#include "load/round.h"
#include "load/users.h"
#include "workload/generator.h"

struct conductor {
    const struct load_job *job;
    struct point_recording *point;
    struct worker *workers;
    int64_t streams, max_in_flight; /* this machine's share of the point's; 0 for none */

    /* These may be read without the lock. */
    _Atomic int64_t window_start_ns, window_end_ns;
    _Atomic int64_t next_due_ns; /* of an open loop */
    atomic_bool stop;

    uv_mutex_t lock;
    struct course course;
    union {
        struct closed_loop closed;
        struct open_loop open;
    };
    struct round round;
    struct generator generator;
    struct users users;
    struct refusals refusals;
    /* Workers that start together wait here for each other's connections. */
    struct {
        int64_t passes, waiting;
        int64_t opened_ns; /* when all could first have gone */
    } gate;
    int64_t drawn[STAGE_COOLDOWN + 1]; /* requests, by stage */
    int64_t in_flight, failed, unreachable_in_a_row, without_socket;
    int64_t *in_flight_by_replica;
    size_t next_replica;
    bool has_streamed, finished;
};

void conductor_init(struct conductor *conductor, const struct load_job *job,
                    struct point_recording *point);
void conductor_fini(struct conductor *conductor);

/* The rest need the lock. */

/* The next request of a stage, with its lengths drawn. */
struct request_record conductor_draw(struct conductor *conductor, enum stage stage);
/* Settles its prompt, and returns its replica. */
size_t conductor_place(struct conductor *conductor, struct request_record *request,
                       struct request_spec *order, int64_t now_ns);
/* Also for a request that was never sent, which has no order. */
void conductor_finish(struct conductor *conductor, const struct request_record *request,
                      const struct request_spec *order);
void conductor_note_refusal(struct conductor *conductor, int64_t retry_after_ns, int64_t now_ns);
/* Has the other workers look again. */
void conductor_wake(struct conductor *conductor, const struct worker *waker);
/* Opens this many of the worker's connections. True for the last worker to be done, which opens the
 * gate. */
bool conductor_meet_at_gate(struct conductor *conductor, struct worker *worker,
                            int64_t connections);
void conductor_end(struct conductor *conductor, struct worker *worker, enum ending ending);

/* One of `parts` nearly equal shares. */
static inline int64_t share_of(int64_t total, int64_t index, int64_t parts) {
    return total / parts + (index < total % parts);
}
