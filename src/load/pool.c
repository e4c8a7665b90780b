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

static struct stream_queue *queue_of(struct pool *pool, const struct stream *stream) {
    return stream->idle_link == LINK_CLOSED ? &pool->unconnected : &pool->connected;
}

static void count_idle(struct pool *pool, const struct stream *stream, int64_t change) {
    if (stream->idle_link != LINK_CLOSED)
        pool->connected_count += change;
    if (stream->idle_link != LINK_CLOSED && stream->idle_link != LINK_OPEN)
        pool->opening += change;
}

static void shelve(struct pool *pool, struct stream *stream) {
    stream->idle_link = stream->client.link;
    struct stream_queue *queue = queue_of(pool, stream);
    TAILQ_INSERT_TAIL(queue, stream, place);
    count_idle(pool, stream, 1);
}

static void unshelve(struct pool *pool, struct stream *stream) {
    struct stream_queue *queue = queue_of(pool, stream);
    TAILQ_REMOVE(queue, stream, place);
    count_idle(pool, stream, -1);
}

static struct stream *first_unconnected(struct pool *pool) {
    if (!TAILQ_EMPTY(&pool->unconnected))
        return TAILQ_FIRST(&pool->unconnected);
    struct stream *stream = stream_new(pool);
    stream->client.keep_alive = &pool->keep_alive;
    APPEND(pool->all, pool->count) = stream; /* NOLINT(bugprone-sizeof-expression) */
    shelve(pool, stream);
    return stream;
}

void pool_note_link(struct pool *pool, struct stream *stream) {
    if (stream->idle_link != LINK_OPEN)
        pool->worker->changed_ns = clock_now_ns();
    if (stream->client.link == LINK_OPEN)
        pool->worker->connect_ns = stream->client.connect_ns;
    if (stream == pool->watched)
        pool->watched = NULL;
    else
        unshelve(pool, stream);
    shelve(pool, stream);
}

void pool_want_open(struct pool *pool, int64_t count) {
    pool->to_open = max_i64(count - pool->connected_count, 0);
}

bool pool_open_some(struct pool *pool) {
    for (; pool->to_open && pool->opening < MOST_OPENING; pool->to_open--) {
        struct stream *stream = first_unconnected(pool);
        client_open(&stream->client);
        pool_note_link(pool, stream);
    }
    return !pool->to_open && !pool->opening;
}

struct stream *pool_take(struct pool *pool) {
    struct stream *stream =
        TAILQ_EMPTY(&pool->connected) ? first_unconnected(pool) : TAILQ_FIRST(&pool->connected);
    unshelve(pool, stream);
    return stream;
}

void pool_return(struct pool *pool, struct stream *stream) {
    bool is_doubted = pool->keep_alive == KEEP_ALIVE_DOUBTED;
    if (is_doubted && !pool->watched && stream->client.link == LINK_OPEN) {
        pool->watched = stream;
        pool->watched_since_ns = clock_now_ns();
        return;
    }
    if (is_doubted || pool->target->closes_after_reply)
        client_close(&stream->client);
    shelve(pool, stream);
}

void pool_check_keep_alive(struct pool *pool, int64_t now_ns) {
    if (!pool->watched || now_ns - pool->watched_since_ns < SLOWEST_CLOSE_NS)
        return;
    pool->keep_alive = KEEP_ALIVE_WORKS;
    shelve(pool, pool->watched);
    pool->watched = NULL;
}

void pool_fini(struct pool *pool) {
    for (size_t i = 0; i < pool->count; i++)
        stream_free(pool->all[i]);
    free(pool->all);
}
