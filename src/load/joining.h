/* Where a running server's sessions would be at a random instant, so that a point can join them
 * there. Long sessions are more common among them, in proportion to their time. */
#pragma once

#include "workload/play.h"

/* How long a request is taken to last. Zeroed, it lasts as long as it was recorded to. */
struct pace {
    double first_token_s, token_s;
};

/* For a server that has not shown its own. */
#define USUAL_PACE ((struct pace){0.2, 0.02})

/* When a step would run, from its session's start. */
struct step_times {
    int64_t start_ns, end_ns;
};

struct joining {
    const struct repertoire *repertoire;
    double share; /* of the sessions that begin */
    struct pace pace;
    struct step_times *times; /* of the script that was timed last */
    struct timed_script *scripts;
    double most_stretch;
    int64_t rest_ns; /* after a session */
    /* Means, at this pace. A session's time includes any rest after it. */
    double session_s, latency_s, cycle_s;
};

/* The same for all classes together. */
struct joinings {
    struct joining *classes;
    size_t count;
    struct pace pace;
    double session_s, latency_s, cycle_s;
};

struct join {
    uint32_t script;
    int64_t at_ns;                  /* the steps that start by then are not played */
    const struct step_times *times; /* valid until the next choice */
};

static inline double pace_latency_s(struct pace pace, int32_t output_tokens) {
    return pace.first_token_s + pace.token_s * (output_tokens - 1);
}

void joining_init(struct joining *joining, const struct repertoire *repertoire, bool users_rest);
void joining_set_pace(struct joining *joining, struct pace pace);
/* For the `place`th of `count` sessions. Together they cover the scripts and their courses evenly.
 */
struct join joining_choose(struct joining *joining, int64_t place, int64_t count, uint64_t seed);
/* At that share of a script's time. */
struct join joining_at(struct joining *joining, uint32_t script, double share);
void joining_fini(struct joining *joining);

void joinings_set_pace(struct joinings *joinings, struct pace pace);
/* How many of `count` live sessions are of the classes up to `last`. `shift` is from 0 to 1. */
int64_t joinings_live_up_to(const struct joinings *joinings, size_t last, int64_t count,
                            double shift);
void joinings_fini(struct joinings *joinings);

/* What to send before a joined play goes on, so that the server has what it would have cached. */
struct primer {
    struct cue cue;
    bool is_whole; /* its reply goes into the history; otherwise one token will do */
};

/* `hurried_steps` more are sent as primers too, which moves the join on. The caller frees them. */
struct primer *join_primers(struct join *join, const struct play *play, uint32_t hurried_steps,
                            size_t *count);
