/* The sessions of one point: their scripts, with the lengths and pauses that the options give them,
 * and the order in which they are played. */
#pragma once

#include "base/clock.h"
#include "workload/workload.h"

/* A wait, seen from the step that it waits for. */
struct follower {
    uint32_t step;    /* that waits, from its script's first */
    uint32_t next;    /* 1 + the index of the next wait on the same step, or 0 */
    int64_t pause_ns; /* at most */
    int64_t gap_ns;   /* from the start of the step that it waits for, or NEVER_NS */
};

/* When the wait is over, given the times of the step that it waits for. */
static inline int64_t follower_ready_ns(const struct follower *follower, int64_t start_ns,
                                        int64_t end_ns) {
    return end_ns + clamp_i64(follower->gap_ns - (end_ns - start_ns), 0, follower->pause_ns);
}

struct repertoire {
    const struct scripts *scripts;
    struct scripts made_up;     /* the scripts, unless a file has them */
    int32_t *output_tokens;     /* by step */
    struct follower *followers; /* by wait */
    uint32_t *first_followers;  /* by step: as `next` */
    uint32_t *order;
    size_t first, taken;    /* in that order. Each machine begins at another place. */
    struct time_range rest; /* between two sessions of one user */
};

struct repertoire_settings {
    struct lengths lengths;
    uint64_t seed;
    bool shuffles;
    size_t shard, shards;
};

/* The repertoire must not move afterwards. */
void repertoire_init(struct repertoire *repertoire, const struct workload *workload,
                     const struct repertoire_settings *settings);
/* The scripts take turns, without end. */
uint32_t repertoire_take(struct repertoire *repertoire);
static inline void repertoire_rewind(struct repertoire *repertoire) { repertoire->taken = 0; }
void repertoire_fini(struct repertoire *repertoire);
