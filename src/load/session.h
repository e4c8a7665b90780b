/* A session is a series of requests, each of which waits for the reply before it and then a pause.
 * A single request is the smallest session, and a conversation is a longer one. When one ends, its
 * user begins another after the same pause, so the struct goes on. */
#pragma once

#include "load/flight.h"
#include "workload/conversation.h"

struct session {
    struct conversation conversation;
    struct flight flight; /* of its latest request */
    int64_t first_id;     /* of its first request */
    size_t replica;
    int64_t ready_ns;
    uint64_t pause_number; /* of two that are ready at once, the first to pause goes first */
};

/* Zeroed, there are none. */
struct sessions {
    struct session **all;
    struct session **paused; /* a binary heap, with the first to be ready on top */
    size_t count, paused_count;
    uint64_t pauses;
};

/* NEVER_NS if none is paused. */
int64_t sessions_next_ready_ns(const struct sessions *sessions);
/* The session that has been ready for longest, or a new one if none is ready. */
struct session *sessions_take(struct sessions *sessions, int64_t now_ns);
/* Gives back a session whose request has finished. */
void sessions_pause(struct sessions *sessions, struct session *session, int64_t ready_ns);
void sessions_fini(struct sessions *sessions);
