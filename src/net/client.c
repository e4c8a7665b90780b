#include "net/client.h"

/* How long a busy server may take from its last reply to the close that it had decided on. */
#define CROSSING_NS (20 * NS_PER_MS)

static const struct connection_hooks connection_hooks;

void client_init(struct client *client, uv_loop_t *loop, struct endpoint *endpoint,
                 const struct client_hooks *hooks, void *owner) {
    *client = (struct client){.reader = {.on_body = hooks->body, .owner = owner},
                              .hooks = hooks,
                              .owner = owner,
                              .loop = loop,
                              .endpoint = endpoint};
}

static void disconnect(struct client *client) {
    connection_close(client->connection);
    client->connection = NULL;
    client->link = LINK_CLOSED;
}

void client_close(struct client *client) {
    disconnect(client);
    client->busy = false;
}

static void finish(struct client *client, enum outcome outcome, const char *reason) {
    if (client->busy) {
        client->busy = false;
        client->hooks->done(client->owner, outcome, reason);
    } else if (client->hooks->idle_changed) {
        client->hooks->idle_changed(client->owner);
    }
}

static void break_off(struct client *client, enum outcome outcome, const char *reason) {
    disconnect(client);
    finish(client, outcome, reason);
}

/* Tries the addresses that are left; `outcome` and `reason` are what the last one came to. */
static void connect_next(struct client *client, enum outcome outcome, const char *reason) {
    const struct endpoint *endpoint = client->endpoint;
    disconnect(client);
    while (client->addresses_tried < endpoint->address_count) {
        if (client->addresses_tried++)
            client->address = (client->address + 1) % endpoint->address_count;
        client->opening_ns = clock_now_ns();
        client->connection = connection_open(client->loop, &endpoint->addresses[client->address],
                                             &connection_hooks, client);
        if (client->connection) {
            client->link = LINK_CONNECTING;
            return;
        }
        /* A family that this machine lacks says less than the failure before it. */
        if (!reason) {
            bool ours = errno == EMFILE || errno == ENFILE || errno == EADDRNOTAVAIL;
            outcome = ours ? OUTCOME_CLIENT : OUTCOME_CONNECT;
            reason = strerror(errno);
        }
    }
    finish(client, outcome, reason);
}

void client_open(struct client *client) {
    client->address = client->endpoint->preferred_address;
    client->addresses_tried = 0;
    connect_next(client, OUTCOME_CONNECT, NULL);
}

void client_write(struct client *client, const struct http_request *request) {
    struct buf *bytes = connection_scratch();
    endpoint_write_request(client->endpoint, client->path, request, bytes);
    client->unwritten_bytes = request->later_bytes;
    http_begin(&client->reader, HTTP_READS_REPLY);
    client->exchanges++;
    client->sent_ns = clock_now_ns();
    if (!client->resent)
        client->first_sent_ns = client->sent_ns;
    connection_write(client->connection, buf_span(bytes));
}

void client_write_more(struct client *client, struct span body) {
    client->unwritten_bytes -= body.len;
    connection_write(client->connection, body);
}

void client_send(struct client *client) {
    client->busy = true;
    client->reused = client->link == LINK_OPEN;
    client->resent = false;
    client->sent_ns = client->first_sent_ns = client->first_byte_ns = 0;
    client->unwritten_bytes = 0;
    client->reader.status = 0;
    client->reader.retry_after_ns = -1;
    if (client->link == LINK_OPEN)
        client->hooks->request(client->owner);
    else if (client->link == LINK_CLOSED)
        client_open(client);
}

void client_check_connect_time(struct client *client, int64_t now_ns, int64_t limit_ns) {
    if (client_is_opening(client) && now_ns - client->opening_ns > limit_ns)
        connect_next(client, OUTCOME_CONNECT, "no connection within --connect-timeout");
}

static void begin_tunnel(struct client *client) {
    struct buf *request = connection_scratch();
    endpoint_write_tunnel_request(client->endpoint, request);
    client->link = LINK_TUNNELLING;
    http_begin(&client->reader, HTTP_READS_TUNNEL_REPLY);
    connection_write(client->connection, buf_span(request));
}

static void on_opened(void *owner) {
    struct client *client = owner;
    struct endpoint *endpoint = client->endpoint;
    endpoint->preferred_address = client->address;
    if (endpoint->url.tls && endpoint->proxy.host && client->link == LINK_CONNECTING) {
        begin_tunnel(client);
    } else if (endpoint->url.tls && client->link != LINK_HANDSHAKING) {
        client->link = LINK_HANDSHAKING;
        connection_start_tls(client->connection, endpoint->trust, endpoint->url.host);
    } else {
        client->link = LINK_OPEN;
        client->exchanges = 0;
        client->connect_ns = clock_now_ns() - client->opening_ns;
        if (client->busy)
            client->hooks->request(client->owner);
        else
            finish(client, OUTCOME_OK, NULL);
    }
}

static void receive_tunnel_reply(struct client *client, struct span bytes) {
    enum http_progress progress = http_feed(&client->reader, &bytes);
    if (progress == HTTP_INCOMPLETE)
        return;
    int status = client->tunnel_status = client->reader.status;
    client->reader.status = 0;
    if (progress == HTTP_COMPLETE && status / 100 == 2) {
        on_opened(client);
    } else {
        char reason[80];
        snprintf(reason, sizeof reason, "the proxy answered %d %s", status, http_reason(status));
        break_off(client, OUTCOME_CONNECT, reason);
    }
}

static bool is_still_writing(const struct client *client) {
    return client->unwritten_bytes || client_is_backed_up(client);
}

static bool was_unheard(const struct client *client) {
    return is_still_writing(client) || connection_was_unheard(client->connection);
}

/* The server would then take the next request for the rest of this one. Asking the kernel costs a
 * system call, so a success is taken to mean that the server has what the kernel was given. */
static bool was_answered_early(const struct client *client) {
    return is_still_writing(client) || (client_status(client) != 200 && was_unheard(client));
}

static void receive_reply(struct client *client, struct span bytes, const struct arrival *arrival) {
    client->arrival = *arrival;
    if (!client->first_byte_ns) {
        client->first_byte_ns = arrival->at_ns;
        if (client->keep_alive && client->exchanges > 1)
            *client->keep_alive = KEEP_ALIVE_WORKS;
    }
    enum http_progress progress = http_feed(&client->reader, &bytes);
    if (client->hooks->read)
        client->hooks->read(client->owner, arrival);
    if (!client->busy || progress == HTTP_INCOMPLETE)
        return;
    if (progress == HTTP_BROKEN) {
        char reason[120];
        snprintf(reason, sizeof reason, "the reply is not valid HTTP: %s",
                 http_fault(&client->reader));
        break_off(client, OUTCOME_MALFORMED, reason);
        return;
    }
    if (!client->reader.keep_alive || bytes.len || was_answered_early(client))
        disconnect(client);
    finish(client, OUTCOME_OK, NULL);
}

/* A server at its limit of connections may refuse a new one without waiting for a request. */
static void receive_refusal(struct client *client, struct span bytes,
                            const struct arrival *arrival) {
    client->arrival = *arrival;
    client->sent_ns = client->first_byte_ns = arrival->at_ns;
    http_begin(&client->reader, HTTP_READS_REPLY);
    http_feed(&client->reader, &bytes);
    break_off(client, OUTCOME_MALFORMED, "the server spoke before it was sent a request");
}

static void on_ended(void *owner, enum outcome why, const char *reason);

static void on_received(void *owner, struct span bytes, const struct arrival *arrival) {
    struct client *client = owner;
    if (client->link == LINK_TUNNELLING)
        receive_tunnel_reply(client, bytes);
    else if (client->busy && client->sent_ns)
        receive_reply(client, bytes, arrival);
    else if (client->busy && !client->reused)
        receive_refusal(client, bytes, arrival);
    else
        on_ended(client, OUTCOME_MALFORMED, "the server spoke out of turn");
}

/* A server that closes with our request unread, or before it comes, resets the connection. An
 * orderly close after it has taken the whole request means that it read it and dropped it. */
static bool close_was_under_way(const struct client *client, enum outcome why) {
    if (!client->reused || client->first_byte_ns)
        return false;
    if (client->may_repeat || !client->sent_ns)
        return true;
    bool is_prompt = clock_now_ns() - client->sent_ns < CROSSING_NS + 2 * client->connect_ns;
    return why == OUTCOME_OK ? was_unheard(client) : is_prompt;
}

/* The server may be one that closes after each reply. Until that is ruled out, reusing connections
 * would lose more requests. */
static void doubt_keep_alive(const struct client *client) {
    if (client->keep_alive && *client->keep_alive == KEEP_ALIVE_UNTRIED && client->busy &&
        client->exchanges > 1)
        *client->keep_alive = KEEP_ALIVE_DOUBTED;
}

static void resend(struct client *client) {
    client->reused = false;
    client->resent = client->sent_ns != 0;
    client->sent_ns = 0;
    client->unwritten_bytes = 0;
    client_open(client);
}

static void on_ended(void *owner, enum outcome why, const char *reason) {
    struct client *client = owner;
    const char *said = reason ? reason : "the server closed the connection";
    if (client->link == LINK_OPEN)
        doubt_keep_alive(client);
    if (client->link == LINK_CONNECTING) {
        connect_next(client, why, said);
    } else if (client->link != LINK_OPEN || !client->busy) {
        break_off(client, why == OUTCOME_TLS ? why : OUTCOME_CONNECT, said);
    } else if (close_was_under_way(client, why)) {
        resend(client);
    } else if (!client->sent_ns) {
        break_off(client, why == OUTCOME_OK ? OUTCOME_RESET : why, said);
    } else if (why != OUTCOME_TLS && !client->first_byte_ns && is_still_writing(client)) {
        break_off(client, OUTCOME_RESET,
                  "the server closed the connection before it had the whole request; check its "
                  "limit on a request's size");
    } else if (why != OUTCOME_OK) {
        break_off(client, why, said);
    } else if (http_feed_end(&client->reader) == HTTP_COMPLETE) {
        break_off(client, OUTCOME_OK, NULL);
    } else {
        break_off(client, client->first_byte_ns ? OUTCOME_TRUNCATED : OUTCOME_RESET,
                  client->first_byte_ns
                      ? said
                      : "the server took the request, and closed the connection with no reply");
    }
}

static void on_drained(void *owner) {
    struct client *client = owner;
    if (client->hooks->drained)
        client->hooks->drained(client->owner);
}

static const struct connection_hooks connection_hooks = {on_opened, on_received, on_ended,
                                                         on_drained};
