/* Users who read a reply, think, and send the next turn of their conversation. */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

#include "base/buf.h"

struct user {
    struct buf history;  /* escaped for JSON, with the reply in progress at its end */
    size_t prompt_bytes; /* of the history, as far as the latest request goes */
    size_t item, replica;
    int32_t turn;   /* requests so far; 0 before a new conversation */
    int32_t tokens; /* of the history, by the server's count */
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
