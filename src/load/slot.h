/* A request's place in the scheduler, from when it is due until it has finished. Without sessions,
 * a slot stands for a user, who sends again after any think time. */
#pragma once

#include "load/flight.h"
#include "workload/play.h"

struct session;

struct slot {
    struct flight flight;    /* of its latest request */
    struct session *session; /* or NULL */
    struct cue cue;          /* in that session */
    bool is_primer, needs_no_reply;
    int64_t ready_ns;
    uint64_t pause_number; /* of two that are ready at once, the first to pause goes first */
    struct slot *next_spare;
};

/* Zeroed, there are none. */
struct slots {
    struct slot **all;
    struct slot **paused; /* a binary heap, with the first to be ready on top */
    struct slot *spare;
    size_t count, paused_count;
    uint64_t pauses;
};

/* The first to be ready, or NULL. */
static inline const struct slot *slots_first(const struct slots *slots) {
    return slots->paused_count ? slots->paused[0] : NULL;
}

/* NEVER_NS if none is paused. */
int64_t slots_next_ready_ns(const struct slots *slots);
/* A spare slot or a new one, with no session. */
struct slot *slots_add(struct slots *slots);
/* The slot that has been ready for longest, or an added one if none is ready. */
struct slot *slots_take(struct slots *slots, int64_t now_ns);
/* Each of these two gives a slot back. */
void slots_pause(struct slots *slots, struct slot *slot, int64_t ready_ns);
void slots_spare(struct slots *slots, struct slot *slot);
/* These two take a session's paused slots, or with NULL all of them. */
void slots_drop(struct slots *slots, const struct session *session);
/* Makes them all earlier by the same time, so that the first is ready by `latest_ns`. */
void slots_hasten(struct slots *slots, const struct session *session, int64_t latest_ns);
void slots_fini(struct slots *slots);
