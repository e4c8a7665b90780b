/* Puts one point's load on a server and records it, on a thread that does nothing else. */
#pragma once

#include <stdatomic.h>

#include "base/waiter.h"
#include "recording/records.h"
#include "wire/api.h"
#include "workload/workload.h"

struct load_job {
    struct endpoint *endpoint;
    const struct api_template *template;
    struct workload *workload;
    uint64_t seed;
    int64_t connect_timeout_ns, request_timeout_ns, idle_timeout_ns;
};

/* For the live line. Another thread may read it while the load runs. */
struct load_progress {
    atomic_int stage;
    atomic_llong tokens, in_flight, finished, failed;
    atomic_llong stage_left_ns; /* below 0 while there is no telling */
};

/* Returns when the point has ended. If the waiter halts, requests in flight are given up and the
 * point ends as ENDING_SERVER_LOST. */
bool load_run(const struct load_job *job, struct waiter *waiter, struct load_progress *progress,
              struct point_recording *point, struct error *err);
