/* One measuring thread, with a loop, connections and records of its own. */
#pragma once

#include "base/alarm.h"
#include "load/conductor.h"
#include "load/lateness.h"
#include "load/pool.h"

/* Sockets are read again after this many requests are written, however many more are due. */
enum { SENDS_PER_TURN = 32 };

struct worker {
    const struct load_job *job;
    struct conductor *conductor;
    int64_t index;
    struct point_recording *part; /* what it has recorded */
    struct lateness lateness;
    union {
        struct closed_share closed;
        struct open_share open;
    };
    struct pool *pools; /* one a replica */
    int64_t busy;
    int64_t changed_ns; /* when a stream last finished a request or finished opening */
    int64_t connect_ns; /* how long the latest connection took */
    int64_t waits_for_pass, seen_passes; /* at the conductor's gate */
    bool is_connecting;

    int64_t weight;                           /* of all output so far */
    int64_t finished_weight, finished_tokens; /* their ratio turns weights into tokens */
    int64_t whole_reply_tokens, shown_tokens;
    int64_t recent_gap_ns, recent_ttft_ns, recent_life_ns;
    int64_t recent_tail_ns; /* from a finish reason to the end of its reply */
    bool bodies_stay_open;  /* a reply has settled and not ended, and none has ended since */
    struct stream *lookout; /* whose body is left open, to see whether that is still so */

    struct buf body; /* scratch for the request being written */
    uv_thread_t thread;
    uv_loop_t loop;
    uv_async_t woken;
    struct alarm alarm;
};

/* Call worker_fini if this succeeds. */
bool worker_init(struct worker *worker, struct conductor *conductor, int64_t index,
                 struct error *err);
/* Returns when the point has ended. */
void worker_run(struct worker *worker);
void worker_fini(struct worker *worker);

/* For the files of load/. */

/* These three are called with the conductor's lock, and let go of it for their system calls. */
/* `request` has its stage, lengths and lag. With a start time, latencies count from that. */
void worker_send(struct worker *worker, struct request_record *request, int64_t now_ns);
void worker_want_open(struct worker *worker, int64_t connections);
bool worker_open_some(struct worker *worker);

/* Returns whether the output arrived inside the window. `gap_ns` is 0 for a request's first. */
bool worker_count_output(struct worker *worker, int64_t at_ns, int64_t weight, int64_t gap_ns);
/* The model has finished, and the reply has not ended. */
void worker_note_tail(struct worker *worker, struct stream *stream);
void worker_finish(struct worker *worker, struct stream *stream);
