#include "load/users.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

void users_init(struct users *users) {
    *users = (struct users){0};
    STAILQ_INIT(&users->thinking);
}

int64_t users_next_ready_ns(const struct users *users) {
    return STAILQ_EMPTY(&users->thinking) ? NEVER_NS : STAILQ_FIRST(&users->thinking)->ready_ns;
}

struct user *users_take(struct users *users, int64_t now_ns) {
    struct user *user = STAILQ_FIRST(&users->thinking);
    if (!user || user->ready_ns > now_ns) /* NOLINTNEXTLINE(bugprone-sizeof-expression) */
        return APPEND(users->all, users->count) = alloc_zeroed(1, sizeof *user);
    STAILQ_REMOVE_HEAD(&users->thinking, place);
    return user;
}

void users_return(struct users *users, struct user *user, int64_t ready_ns) {
    user->ready_ns = ready_ns;
    STAILQ_INSERT_TAIL(&users->thinking, user, place);
}

void users_fini(struct users *users) {
    for (size_t i = 0; i < users->count; i++) {
        conversation_fini(&users->all[i]->conversation);
        free(users->all[i]);
    }
    free(users->all);
}
