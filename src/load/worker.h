/* The state of the measuring thread, shared by the files of load/ and by nothing else. */
#pragma once

#include "base/alarm.h"
#include "load/closed_loop.h"
#include "load/course.h"
#include "load/lateness.h"
#include "load/load.h"
#include "load/open_loop.h"
#include "load/pool.h"
#include "load/round.h"

/* Sockets are read again after this many requests are written, however many more are due. */
enum { SENDS_PER_TURN = 32 };

struct worker {
    const struct load_job *job;
    struct point_recording *point;
    struct lateness lateness;
    struct course course;
    union {
        struct closed_loop closed;
        struct open_loop open;
    };
    struct feed feed;
    struct pool pool;
    struct round round;
    int64_t weight;                           /* of all output so far */
    int64_t finished_weight, finished_tokens; /* their ratio turns weights into tokens */
    int64_t whole_reply_tokens, failed;
    int64_t recent_gap_ns, recent_ttft_ns;
    int64_t unreachable_in_a_row;
    int64_t drawn[STAGE_COOLDOWN + 1]; /* requests, by stage */
    bool bodies_stay_open;             /* this server finishes a reply and never ends its body */
    bool finished;
    struct buf body, request; /* scratch for the request being written */
    uv_loop_t loop;
    struct alarm alarm;
};

/* The next request of a stage, with its lengths drawn. */
struct request_record worker_draw_request(struct worker *worker, enum stage stage);
/* Returns whether the output arrived inside the window. `gap_ns` is 0 for a request's first. */
bool worker_count_output(struct worker *worker, int64_t at_ns, int64_t weight, int64_t gap_ns);
void worker_keep(struct worker *worker, const struct request_record *request, int64_t weight);
/* Ends the point now. Requests in flight get this outcome. */
void worker_end_early(struct worker *worker, enum ending ending, enum outcome outcome,
                      const char *reason);
