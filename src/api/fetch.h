/* Requests that the caller waits for: health checks, probes and scrapes, but never the load. */
#pragma once

#include <jansson.h>

#include "api/reply.h"
#include "base/backoff.h"
#include "base/waiter.h"
#include "net/client.h"

enum { FETCH_MAX_BODY_BYTES = 64 * 1024 * 1024 };

struct fetcher {
    struct waiter *waiter;
    struct client client;
    int64_t connect_timeout_ns;
    struct span request; /* its body, borrowed; at NULL for a GET */
    bool done, generating;
    int64_t most_events;
    struct api_choices choices; /* of the latest generation */
    struct backoff backoff;
    bool *wakes;                   /* if set, it is made true when an exchange ends */
    struct transcript *transcript; /* if set, it gets a generation's text, and `body` its bytes */
    /* The result of the latest call. */
    int status;           /* 0 if the server gave none */
    enum outcome outcome; /* not OUTCOME_OK for any status but 200 */
    struct buf body;      /* fetch only */
    struct reply reply;   /* its message says why either call failed */
};

void fetcher_init(struct fetcher *fetcher, struct waiter *waiter, struct endpoint *endpoint,
                  int64_t connect_timeout_ns);
/* Each call waits out a rate limit, and asks again, as far as its deadline allows. */

/* A GET, or a POST if there is a body. True for a whole reply with status 200. */
bool fetch(struct fetcher *fetcher, const char *path, const struct span *body, int64_t deadline_ns);
/* The latest body as JSON, or NULL. The caller owns it. */
json_t *fetch_json(const struct fetcher *fetcher);
/* Reads the answer into `reply`. It cancels a stream that goes past `most_events`. */
void fetch_generation(struct fetcher *fetcher, const struct api_template *template,
                      struct span body, int64_t most_events, int64_t deadline_ns);
/* The same in steps, for many at a time. It waits out no rate limit. The caller keeps `body`, runs
 * the waiter's loop, and asks now and then whether the exchange has ended. */
void fetch_start_generation(struct fetcher *fetcher, const struct api_template *template,
                            struct span body, int64_t most_events);
bool fetch_has_ended(struct fetcher *fetcher);
/* Why the latest call failed, as clean text. */
const char *fetch_problem(struct fetcher *fetcher);
void fetcher_fini(struct fetcher *fetcher);
