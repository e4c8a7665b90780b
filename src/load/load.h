/* Puts one point's load on a server and records it, on threads that do nothing else. */
#pragma once

#include <stdatomic.h>

#include "api/api.h"
#include "api/exchange.h"
#include "base/waiter.h"
#include "load/shard.h"
#include "load/watcher.h"
#include "load/window_hold.h"
#include "recording/gap_watch.h"
#include "recording/records.h"
#include "workload/workload.h"

/* For the live line. Another thread may read it while the load runs. */
struct load_progress {
    atomic_int stage;
    atomic_llong tokens, in_flight, finished, failed, overdue;
    atomic_llong unprimed_sessions;
    atomic_llong stage_left_ns; /* below 0 while there is no telling */
};

enum { MAX_WORKERS = 256 };

/* One replica. */
struct load_target {
    struct endpoint *endpoint;
    const struct api_template *templates; /* one for each class */
    bool closes_after_reply;              /* whatever its headers promise */
    int64_t tail_ns;                      /* from the finish reason to the end of a probe's reply */
};

struct load_job {
    const struct load_target *replicas;
    size_t replica_count;
    struct workload *workload;  /* the first of one for each class */
    const char *session_header; /* its name, or NULL to send none */
    uint64_t seed;
    uint64_t serial;     /* sets the point's shared text apart from that of any other */
    int64_t point_index; /* in its run, from 0; the same on every rank */
    int64_t connect_timeout_ns, request_timeout_ns, idle_timeout_ns;
    int64_t silence_limit_ns;     /* as in flights_mark_overdue */
    int32_t fewest_output_tokens; /* that the server may be asked for */
    uint32_t id_tag;              /* as in struct request_record; 0 to send no ids */
    int workers;                  /* no more than a closed loop has streams */
    struct shard shard;
    struct point_watcher watcher;
    struct exchange_sink texts; /* zeroed, to keep none */
    struct window_hold *hold;   /* or NULL */
    struct load_progress *progress;
    struct gap_watch *gap_watch;
    double max_error_rate;
    int64_t *retry_at_ns; /* gets the time before which the server asked to be left alone */
};

/* How many workers each of `machines` needs, judging by the spec alone. */
int load_workers_needed(const struct point_spec *spec, int64_t machines);
/* Returns when the point has ended. If the waiter halts, requests in flight are given up and the
 * point ends as interrupted, or as having lost its server. */
bool load_run(const struct load_job *job, struct waiter *waiter, struct point_recording *point,
              struct error *err);
