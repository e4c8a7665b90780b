/* A worker's channels to one replica, and the connections that it keeps open ahead of need. */
#pragma once

#include "load/channel.h"
#include "load/load.h"

TAILQ_HEAD(channel_queue, channel);

struct pool {
    struct worker *worker;
    const struct load_target *target;
    struct channel **all;
    size_t count;
    /* Idle channels. The oldest connection goes first: a server with a thread for each connection
     * serves them in that order, and a close that was on its way has had time to arrive. */
    struct channel_queue connected, unconnected;
    int64_t connected_count; /* those still opening included */
    int64_t opening, to_open;
    /* While keep-alive is doubted, every request gets a fresh connection. One used connection is
     * left idle and out of the queues, to see whether the server closes it. */
    enum keep_alive keep_alive;
    struct channel *watched;
    int64_t watched_since_ns;
};

void pool_init(struct pool *pool, struct worker *worker, const struct load_target *target);
/* Asks for this many idle connections. One that fails is not tried again until the next call. */
void pool_want_open(struct pool *pool, int64_t count);
/* Starts opening a few of those connections. True once all have opened or failed. */
bool pool_open_some(struct pool *pool);
struct channel *pool_take(struct pool *pool);
void pool_return(struct pool *pool, struct channel *channel);
/* An idle channel's connection has opened or gone. */
void pool_note_link(struct pool *pool, struct channel *channel);
/* Of its requests, and of the watched connection. Call it often. */
void pool_check_timeouts(struct pool *pool, int64_t now_ns);
/* Ends its requests in flight. */
void pool_give_up(struct pool *pool, enum outcome outcome, const char *reason, int64_t now_ns);
void pool_fini(struct pool *pool);
