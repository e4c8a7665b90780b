/* The bytes of one request and its reply, for --save-text. A worker only copies them; another
 * thread reads them later. */
#pragma once

#include "api/reply.h"
#include "recording/request_record.h"

struct exchange {
    struct request_record record;
    const struct api *api;
    bool has_choices;
    bool is_cut;               /* the reply was too long to keep whole */
    struct buf request, reply; /* their bodies */
    struct arrived {
        size_t until; /* in `reply` */
        int64_t at_ns;
    } * arrivals;
    size_t arrival_count;
    struct exchange *next; /* for its owner */
};

/* `take` owns what it is given, and is called from any worker. */
struct exchange_sink {
    void (*take)(void *context, struct exchange *exchange);
    void *context;
};

/* With room for a stream of `expected_tokens`, so that a token needs no allocation. */
struct exchange *exchange_new(const struct api_choices *choices, int64_t expected_tokens);
void exchange_add_reply(struct exchange *exchange, struct span bytes, int64_t at_ns);
/* Appends its members of a line of texts.jsonl, each after a comma, with secrets masked. */
void exchange_write_members(const struct exchange *exchange, struct buf *line);
void exchange_free(struct exchange *exchange);
