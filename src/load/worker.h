/* One measuring thread, with a loop, connections and records of its own. It reads the clock, asks
 * the scheduler under the lock, and carries out the decision outside it. */
#pragma once

#include "base/alarm.h"
#include "load/lateness.h"
#include "load/pool.h"

/* What the workers of one point share. */
struct worker_group {
    struct scheduler scheduler;
    uv_mutex_t lock; /* of the scheduler, and of its point's messages */
    struct worker *workers;
    _Atomic enum ending stop; /* ENDING_COMPLETE until worker_group_stop */
};

struct worker {
    const struct load_job *job;
    struct worker_group *group;
    struct worker_part part;
    struct point_recording *recording;
    struct lateness lateness;
    struct pool *pools; /* one per replica */
    bool is_connecting; /* for the barrier */

    int64_t estimated_tokens, counted_tokens; /* of the streamed replies that succeeded */
    /* By class, of the same replies: the tokens that their streams held, and what we had estimated.
     */
    struct {
        double tokens, estimate;
    } streamed[MOST_CLASSES];
    int64_t whole_reply_tokens, shown_tokens;
    int64_t recent_gap_ns;
    bool bodies_stay_open;     /* a reply has settled and not ended, and none has ended since */
    struct channel *left_open; /* its request is recorded, and its body has not ended */

    struct uploader uploader;
    struct buf headers; /* of the request being written */
    uv_thread_t thread;
    uv_loop_t loop;
    uv_async_t woken;
    struct alarm alarm;
};

/* Call worker_fini if this succeeds. */
bool worker_init(struct worker *worker, struct worker_group *group, const struct load_job *job,
                 int64_t index, struct error *err);
/* Returns when the point has ended. */
void worker_run(struct worker *worker);
void worker_fini(struct worker *worker);
/* From any thread. A point that has not ended yet gets this ending. */
void worker_group_stop(struct worker_group *group, enum ending ending);

/* For the worker's channels. */

/* `gap_ns` is 0 for a request's first output. */
void worker_count_output(struct worker *worker, struct dispatch *dispatch, int64_t at_ns,
                         int64_t tokens, int64_t gap_ns);
/* A request of a batch has had its first output. */
void worker_note_round_output(struct worker *worker, const struct channel *channel);
void worker_finish(struct worker *worker, struct channel *channel);
