/* A channel carries one request at a time on one connection: it sends the request, times the output
 * and completes the record. */
#pragma once

#include <sys/queue.h>

#include "api/exchange.h"
#include "load/scheduler.h"
#include "load/upload.h"

struct pool;
struct worker;

struct channel {
    struct worker *worker;
    struct pool *pool;
    struct client client;
    struct reply reply;
    /* How much of the reply has been accounted for. */
    int64_t seen_events, seen_tokens, seen_last_ns, seen_read_ns;

    struct upload upload;
    struct exchange *exchange; /* with --save-text, while a request is in flight */
    struct dispatch dispatch;
    int64_t begun_ns, finish_reason_ns, settled_ns;

    /* The pool's. */
    enum client_link idle_link;
    TAILQ_ENTRY(channel) place;
};

struct channel *channel_new(struct pool *pool);
void channel_send(struct channel *channel, const struct dispatch *dispatch, int64_t now_ns);
void channel_check_timeouts(struct channel *channel, int64_t now_ns);
/* Ends a request in flight, if there is one. */
void channel_give_up(struct channel *channel, enum outcome outcome, const char *reason,
                     int64_t now_ns);
void channel_free(struct channel *channel);
