/* One HTTP exchange at a time on a connection that is kept, and made again when needed. */
#pragma once

#include "base/clock.h"
#include "net/connection.h"
#include "net/http.h"

struct client_hooks {
    /* The connection is open: call client_write, now or later. If that connection goes, the hook
     * may be called again for another. */
    void (*request)(void *owner);
    /* Optional. The client is no longer backed up. */
    void (*drained)(void *owner);
    void (*body)(void *owner, struct span bytes);
    /* Optional. After the body of each read; the hook may call client_close. */
    void (*read)(void *owner, const struct arrival *arrival);
    /* OUTCOME_OK means a whole reply of any status. May be called from within client_send. */
    void (*done)(void *owner, enum outcome outcome, const char *reason);
    /* Optional. With no exchange under way, the connection has opened or gone. */
    void (*idle_changed)(void *owner);
};

enum client_link { LINK_CLOSED, LINK_CONNECTING, LINK_TUNNELLING, LINK_HANDSHAKING, LINK_OPEN };

/* What the clients of one server have learnt about sending on a connection after a reply. */
enum keep_alive {
    KEEP_ALIVE_UNTRIED,
    KEEP_ALIVE_DOUBTED, /* the first connection to be used again was closed */
    KEEP_ALIVE_WORKS,
};

/* How long a server that closes after each reply may take to do so. */
#define SLOWEST_CLOSE_NS NS_PER_S

struct client {
    struct http_reader reader;
    const struct client_hooks *hooks;
    void *owner;
    const char *path; /* set it before client_send */
    enum client_link link;
    bool busy;
    bool reused; /* the connection was open before this exchange began */
    bool resent;
    bool may_repeat; /* set it if a request does no harm when the server gets it twice */
    enum keep_alive *keep_alive; /* optional, and shared with other clients */
    int tunnel_status;           /* of the proxy's latest answer to CONNECT */
    struct arrival arrival;      /* of the latest read */
    int64_t sent_ns, first_byte_ns;
    size_t unwritten_bytes; /* of the body, which client_write_more is still to get */
    int64_t first_sent_ns;  /* before any resend */
    int64_t opening_ns;     /* when the connection was begun */
    int64_t connect_ns;     /* how long it took to open, with tunnel and handshake */
    int64_t exchanges;      /* on this connection, the current one included */
    struct connection *connection;
    uv_loop_t *loop;
    struct endpoint *endpoint;
    size_t address, addresses_tried;
};

void client_init(struct client *client, uv_loop_t *loop, struct endpoint *endpoint,
                 const struct client_hooks *hooks, void *owner);
/* Opens a closed client's connection ahead of need. */
void client_open(struct client *client);
void client_send(struct client *client);
/* These two call no hook, and copy what the socket does not take at once. */
void client_write(struct client *client, const struct http_request *request);
void client_write_more(struct client *client, struct span body);
/* Gives up on an address that has not answered within `limit_ns`. */
void client_check_connect_time(struct client *client, int64_t now_ns, int64_t limit_ns);
/* Drops the connection and any exchange, and calls no hook. */
void client_close(struct client *client);

/* Of the latest reply; 0 until its headers are in. */
static inline int client_status(const struct client *client) { return client->reader.status; }

/* How long a refusal asks us to wait, or -1. */
static inline int64_t client_retry_after_ns(const struct client *client) {
    return client->reader.retry_after_ns;
}

static inline bool client_reply_has_ended(const struct client *client) {
    return client->reader.complete;
}

static inline bool client_is_backed_up(const struct client *client) {
    return connection_is_backed_up(client->connection);
}

static inline bool client_is_opening(const struct client *client) {
    return client->link != LINK_CLOSED && client->link != LINK_OPEN;
}
