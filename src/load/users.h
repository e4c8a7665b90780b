/* Users who read a reply, think, and send the next turn of their conversation. */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

#include "base/buf.h"
#include "workload/conversation.h"

struct user {
    struct conversation conversation; /* first, so that it leads to its user */
    size_t replica;
    int64_t ready_ns;
    STAILQ_ENTRY(user) place;
};

struct users {
    STAILQ_HEAD(, user) thinking; /* everyone thinks equally long, so the first is ready first */
    struct user **all;
    size_t count;
};

void users_init(struct users *users);
/* NEVER_NS if nobody is thinking. */
int64_t users_next_ready_ns(const struct users *users);
/* One who is ready, or else a new one. */
struct user *users_take(struct users *users, int64_t now_ns);
void users_return(struct users *users, struct user *user, int64_t ready_ns);
void users_fini(struct users *users);
