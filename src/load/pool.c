#include "load/pool.h"

#include <stdlib.h>

#include "base/memory.h"
#include "load/worker.h"

/* More at once would overflow a small listen queue, and each lost SYN costs a second. */
enum { MOST_OPENING = 64 };

void pool_init(struct pool *pool, struct worker *worker, const struct load_target *target) {
    *pool = (struct pool){.worker = worker, .target = target};
    TAILQ_INIT(&pool->connected);
    TAILQ_INIT(&pool->unconnected);
}

static struct channel_queue *queue_of(struct pool *pool, const struct channel *channel) {
    return channel->idle_link == LINK_CLOSED ? &pool->unconnected : &pool->connected;
}

static void count_idle(struct pool *pool, const struct channel *channel, int64_t change) {
    if (channel->idle_link != LINK_CLOSED)
        pool->connected_count += change;
    if (channel->idle_link != LINK_CLOSED && channel->idle_link != LINK_OPEN)
        pool->opening += change;
}

static void shelve(struct pool *pool, struct channel *channel) {
    channel->idle_link = channel->client.link;
    struct channel_queue *queue = queue_of(pool, channel);
    TAILQ_INSERT_TAIL(queue, channel, place);
    count_idle(pool, channel, 1);
}

static void unshelve(struct pool *pool, struct channel *channel) {
    struct channel_queue *queue = queue_of(pool, channel);
    TAILQ_REMOVE(queue, channel, place);
    count_idle(pool, channel, -1);
}

static struct channel *first_unconnected(struct pool *pool) {
    if (!TAILQ_EMPTY(&pool->unconnected))
        return TAILQ_FIRST(&pool->unconnected);
    struct channel *channel = channel_new(pool);
    channel->client.keep_alive = &pool->keep_alive;
    APPEND(pool->all, pool->count) = channel; /* NOLINT(bugprone-sizeof-expression) */
    shelve(pool, channel);
    return channel;
}

void pool_note_link(struct pool *pool, struct channel *channel) {
    if (channel->idle_link != LINK_OPEN)
        pool->worker->part.ready_ns = clock_now_ns();
    if (channel->client.link == LINK_OPEN)
        pool->worker->part.connect_ns = channel->client.connect_ns;
    if (channel == pool->watched)
        pool->watched = NULL;
    else
        unshelve(pool, channel);
    shelve(pool, channel);
}

void pool_want_open(struct pool *pool, int64_t count) {
    pool->to_open = max_i64(count - pool->connected_count, 0);
}

bool pool_open_some(struct pool *pool) {
    for (; pool->to_open && pool->opening < MOST_OPENING; pool->to_open--) {
        struct channel *channel = first_unconnected(pool);
        client_open(&channel->client);
        pool_note_link(pool, channel);
    }
    return !pool->to_open && !pool->opening;
}

struct channel *pool_take(struct pool *pool) {
    struct channel *channel =
        TAILQ_EMPTY(&pool->connected) ? first_unconnected(pool) : TAILQ_FIRST(&pool->connected);
    unshelve(pool, channel);
    return channel;
}

void pool_return(struct pool *pool, struct channel *channel) {
    bool is_doubted = pool->keep_alive == KEEP_ALIVE_DOUBTED;
    if (is_doubted && !pool->watched && channel->client.link == LINK_OPEN) {
        pool->watched = channel;
        pool->watched_since_ns = clock_now_ns();
        return;
    }
    if (is_doubted || pool->target->closes_after_reply)
        client_close(&channel->client);
    shelve(pool, channel);
}

void pool_give_up(struct pool *pool, enum outcome outcome, const char *reason, int64_t now_ns) {
    for (size_t i = 0; i < pool->count; i++)
        channel_give_up(pool->all[i], outcome, reason, now_ns);
}

void pool_check_timeouts(struct pool *pool, int64_t now_ns) {
    for (size_t i = 0; i < pool->count; i++)
        channel_check_timeouts(pool->all[i], now_ns);
    if (!pool->watched || now_ns - pool->watched_since_ns < SLOWEST_CLOSE_NS)
        return;
    pool->keep_alive = KEEP_ALIVE_WORKS;
    shelve(pool, pool->watched);
    pool->watched = NULL;
}

void pool_fini(struct pool *pool) {
    for (size_t i = 0; i < pool->count; i++)
        channel_free(pool->all[i]);
    free(pool->all);
}
