/* One request at a time on one connection: sends it, times its output and leaves its record. */
#pragma once

#include <sys/queue.h>

#include "api/reply.h"
#include "net/client.h"
#include "recording/records.h"
#include "workload/generator.h"

struct pool;
struct worker;

struct stream {
    struct worker *worker;
    struct pool *pool;
    struct client client;
    struct reply reply;
    /* How much of the reply has been accounted for. */
    int64_t seen_events, seen_weight, seen_last_ns, seen_read_ns;
    int64_t window_weight;
    struct request_record record;
    struct request_spec order;
    int64_t begun_ns, finished_ns, settled_ns;
    bool timed_from_due;
    /* The pool's. */
    enum client_link idle_link;
    TAILQ_ENTRY(stream) place;
};

struct stream *stream_new(struct pool *pool);
void stream_send(struct stream *stream, const struct request_record *request,
                 const struct request_spec *order, int64_t now_ns);
void stream_check_timeouts(struct stream *stream, int64_t now_ns);
/* Ends a request in flight, if there is one. */
void stream_give_up(struct stream *stream, enum outcome outcome, const char *reason,
                    int64_t now_ns);
void stream_free(struct stream *stream);
