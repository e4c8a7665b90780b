#include "api/fetch.h"

#include "base/clock.h"

#define CHECK_EVERY_NS (100 * NS_PER_MS)
/* How long to wait out a rate limit. Most limits count per minute; a spent quota never passes. */
#define PATIENCE_NS (90 * NS_PER_S)

/* Jansson's tree can take fifty times the memory of its text. */
enum { MAX_JSON_BYTES = 8 << 20 };

static void on_request(void *owner) {
    struct fetcher *fetcher = owner;
    client_write(&fetcher->client,
                 &(struct http_request){.body = fetcher->request,
                                        .content_type = fetcher->generating
                                                            ? fetcher->choices.api->content_type
                                                            : NULL});
}

static void on_body(void *owner, struct span bytes) {
    struct fetcher *fetcher = owner;
    int status = client_status(&fetcher->client);
    if (fetcher->generating || status != 200)
        reply_feed(&fetcher->reply, status, bytes, fetcher->client.arrival.at_ns);
    if (status == 200 && (!fetcher->generating || fetcher->transcript))
        buf_add(&fetcher->body, bytes);
}

static void on_done(void *owner, enum outcome outcome, const char *reason) {
    struct fetcher *fetcher = owner;
    fetcher->done = true;
    if (fetcher->wakes)
        *fetcher->wakes = true;
    fetcher->status = client_status(&fetcher->client);
    fetcher->outcome = outcome;
    if (fetcher->generating || outcome != OUTCOME_OK || fetcher->status != 200) {
        reply_end(&fetcher->reply, &(struct reply_ending){.status = fetcher->status,
                                                          .transport = outcome,
                                                          .reason = reason,
                                                          .path = fetcher->client.path,
                                                          .sent_ns = fetcher->client.sent_ns,
                                                          .at_ns = fetcher->client.arrival.at_ns});
        fetcher->outcome = fetcher->reply.outcome;
    }
}

static void break_off(struct fetcher *fetcher, enum outcome outcome, const char *reason) {
    client_close(&fetcher->client);
    on_done(fetcher, outcome, reason);
}

static void on_read(void *owner, const struct arrival *arrival) {
    (void)arrival;
    struct fetcher *fetcher = owner;
    const struct reply *reply = &fetcher->reply;
    if (fetcher->body.len > FETCH_MAX_BODY_BYTES)
        break_off(fetcher, OUTCOME_TOO_LARGE, "the reply is over the limit of 64 MiB");
    else if (client_reply_has_ended(&fetcher->client))
        return;
    else if (reply->outcome != OUTCOME_OK || reply->events > fetcher->most_events)
        break_off(fetcher, OUTCOME_CANCELLED, "the reply ran past the length asked for");
}

static const struct client_hooks hooks = {
    .request = on_request, .body = on_body, .read = on_read, .done = on_done};

void fetcher_init(struct fetcher *fetcher, struct waiter *waiter, struct endpoint *endpoint,
                  int64_t connect_timeout_ns) {
    *fetcher = (struct fetcher){.waiter = waiter, .connect_timeout_ns = connect_timeout_ns};
    client_init(&fetcher->client, &waiter->loop, endpoint, &hooks, fetcher);
    fetcher->client.may_repeat = true;
}

static void start(struct fetcher *fetcher, const char *path, const struct span *body) {
    fetcher->body.len = 0;
    fetcher->done = false;
    fetcher->client.path = path;
    fetcher->request = body ? *body : (struct span){0};
    reply_begin(&fetcher->reply, &fetcher->choices, 0);
    if (fetcher->transcript) {
        transcript_clear(fetcher->transcript);
        fetcher->reply.transcript = fetcher->transcript;
    }
    client_send(&fetcher->client);
}

bool fetch_has_ended(struct fetcher *fetcher) {
    /* A server may leave the body open. */
    if (!fetcher->done && reply_is_settled(&fetcher->reply))
        break_off(fetcher, OUTCOME_TIMEOUT, "no answer in time");
    else if (!fetcher->done)
        client_check_connect_time(&fetcher->client, clock_now_ns(), fetcher->connect_timeout_ns);
    return fetcher->done;
}

static void exchange_once(struct fetcher *fetcher, const char *path, const struct span *body,
                          int64_t deadline_ns) {
    for (start(fetcher, path, body); !fetch_has_ended(fetcher);) {
        int64_t now_ns = clock_now_ns();
        if (now_ns >= deadline_ns || fetcher->waiter->halted)
            break_off(fetcher, OUTCOME_TIMEOUT, "no answer in time");
        else
            waiter_wait(fetcher->waiter, &fetcher->done,
                        min_i64(deadline_ns, now_ns + CHECK_EVERY_NS));
    }
}

/* A bare 503 is how a server says that it is still loading, and its caller polls for that. */
static bool is_told_to_wait(const struct fetcher *fetcher) {
    return fetcher->outcome == OUTCOME_REFUSED &&
           (fetcher->status != 503 || client_retry_after_ns(&fetcher->client) >= 0);
}

/* If there is no time to wait, the result is the refusal that asked for the wait. */
static void exchange(struct fetcher *fetcher, const char *path, const struct span *body,
                     int64_t deadline_ns) {
    struct backoff *backoff = &fetcher->backoff;
    int64_t give_up_ns =
        min_i64(deadline_ns, max_i64(clock_now_ns(), backoff->until_ns) + PATIENCE_NS);
    for (;;) {
        bool must_wait = backoff->until_ns > clock_now_ns();
        if (must_wait && (backoff->until_ns >= give_up_ns ||
                          !waiter_sleep_until(fetcher->waiter, backoff->until_ns)))
            return;
        exchange_once(fetcher, path, body, deadline_ns);
        if (!is_told_to_wait(fetcher))
            break;
        backoff_note_refusal(backoff, client_retry_after_ns(&fetcher->client), clock_now_ns());
        if (fetcher->status == 503 && !body)
            return; /* perhaps only this route is unavailable; the next call waits */
    }
    backoff_note_success(backoff);
}

bool fetch(struct fetcher *fetcher, const char *path, const struct span *body,
           int64_t deadline_ns) {
    fetcher->generating = false;
    exchange(fetcher, path, body, deadline_ns);
    return fetcher->outcome == OUTCOME_OK;
}

json_t *fetch_json(const struct fetcher *fetcher) {
    struct span body = buf_span(&fetcher->body);
    if (body.len > MAX_JSON_BYTES)
        return NULL;
    return json_loadb(body.at, body.len, JSON_DECODE_INT_AS_REAL | JSON_DECODE_ANY, NULL);
}

static void expect_generation(struct fetcher *fetcher, const struct api_template *template,
                              int64_t most_events) {
    fetcher->generating = true;
    fetcher->most_events = most_events;
    fetcher->choices = template->choices;
}

void fetch_start_generation(struct fetcher *fetcher, const struct api_template *template,
                            struct span body, int64_t most_events) {
    expect_generation(fetcher, template, most_events);
    start(fetcher, template->path, &body);
}

void fetch_generation(struct fetcher *fetcher, const struct api_template *template,
                      struct span body, int64_t most_events, int64_t deadline_ns) {
    expect_generation(fetcher, template, most_events);
    exchange(fetcher, template->path, &body, deadline_ns);
}

const char *fetch_problem(struct fetcher *fetcher) { return buf_text(&fetcher->reply.message); }

void fetcher_fini(struct fetcher *fetcher) {
    client_close(&fetcher->client);
    buf_fini(&fetcher->body);
    reply_fini(&fetcher->reply);
}
