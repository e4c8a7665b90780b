/* A worker's streams to one replica, and the connections that it keeps open ahead of need. */
#pragma once

#include "load/load.h"
#include "load/stream.h"

TAILQ_HEAD(stream_queue, stream);

struct pool {
    struct worker *worker;
    const struct load_target *target;
    struct stream **all;
    size_t count;
    /* Idle streams. The oldest connection goes first: a server with a thread for each connection
     * serves them in that order, and a close that was on its way has had time to arrive. */
    struct stream_queue connected, unconnected;
    int64_t connected_count; /* those still opening included */
    int64_t opening, to_open;
    /* While keep-alive is doubted, every request gets a fresh connection. One used connection is
     * left idle and out of the queues, to see whether the server closes it. */
    enum keep_alive keep_alive;
    struct stream *watched;
    int64_t watched_since_ns;
};

void pool_init(struct pool *pool, struct worker *worker, const struct load_target *target);
/* Asks for this many idle connections. One that fails is not tried again until the next call. */
void pool_want_open(struct pool *pool, int64_t count);
/* Begins a few of them. True once none is left to begin or to finish. */
bool pool_open_some(struct pool *pool);
struct stream *pool_take(struct pool *pool);
void pool_return(struct pool *pool, struct stream *stream);
/* An idle stream's connection has opened or gone. */
void pool_note_link(struct pool *pool, struct stream *stream);
/* Uses connections again if the server has left the watched one open. Call it often. */
void pool_check_keep_alive(struct pool *pool, int64_t now_ns);
void pool_fini(struct pool *pool);
