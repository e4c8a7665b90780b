#include "net/connection.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

enum { READ_BYTES = 128 * 1024 };

struct connection {
    int fd; /* -1 once closed */
    bool connecting, handshaking;
    bool was_reset;      /* a write took the error, so reading will show only an end */
    int64_t earliest_ns; /* no unread byte can have arrived before this */
    const struct connection_hooks *hooks;
    void *owner;
    struct tls *tls;
    uv_poll_t poll;
    struct buf unsent;
    size_t unsent_from;
    bool awaits_transmission;
};

/* Shared by all of a thread's connections, so that ten thousand of them stay in the cache. */
static _Thread_local struct buf raw, decrypted, encrypted, scratch;

static void on_ready(uv_poll_t *poll, int status, int events);

static void enable(int fd, int level, int option) {
    setsockopt(fd, level, option, &(int){1}, sizeof(int));
}

static struct connection *wrap(uv_loop_t *loop, int fd, const struct connection_hooks *hooks,
                               void *owner, bool connecting) {
    enable(fd, IPPROTO_TCP, TCP_NODELAY);
    enable(fd, SOL_SOCKET, SO_TIMESTAMPNS);
    struct connection *connection = alloc_zeroed(1, sizeof *connection);
    *connection =
        (struct connection){.fd = fd, .connecting = connecting, .hooks = hooks, .owner = owner};
    uv_poll_init(loop, &connection->poll, fd);
    connection->poll.data = connection;
    uv_poll_start(&connection->poll, connecting ? UV_WRITABLE : UV_READABLE, on_ready);
    return connection;
}

struct connection *connection_open(uv_loop_t *loop, const union address *address,
                                   const struct connection_hooks *hooks, void *owner) {
    int family = address->any.sa_family;
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    socklen_t size = family == AF_INET ? sizeof address->v4 : sizeof address->v6;
    if (connect(fd, &address->any, size) && errno != EINPROGRESS) {
        int cause = errno;
        close(fd);
        errno = cause;
        return NULL;
    }
    return wrap(loop, fd, hooks, owner, true);
}

struct connection *connection_adopt(uv_loop_t *loop, int fd, const struct connection_hooks *hooks,
                                    void *owner) {
    return wrap(loop, fd, hooks, owner, false);
}

/* Counts bytes that can never be sent as taken: the server may have answered before it hung up,
 * so the read side decides what happened. */
static size_t send_some(struct connection *connection, struct span bytes) {
    ssize_t sent = send(connection->fd, bytes.at, bytes.len, MSG_NOSIGNAL);
    connection->was_reset |= sent < 0 && errno == ECONNRESET;
    if (sent < 0)
        return errno == EAGAIN ? 0 : bytes.len;
    /* Sending makes the kernel delay our acknowledgements, and a server that leaves Nagle's
     * algorithm on would then hold its first token back for 40 ms. */
    enable(connection->fd, IPPROTO_TCP, TCP_QUICKACK);
    return (size_t)sent;
}

static void write_raw(struct connection *connection, struct span bytes) {
    if (bytes.len && !connection->unsent.len) {
        bytes = span_after(bytes, send_some(connection, bytes));
        if (bytes.len)
            uv_poll_start(&connection->poll, UV_READABLE | UV_WRITABLE, on_ready);
    }
    buf_add(&connection->unsent, bytes);
}

/* With a low-water mark of one byte, a socket is writable only once it has nothing left to send. */
static void await_transmission(struct connection *connection, bool awaits) {
    connection->awaits_transmission = awaits;
    setsockopt(connection->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){awaits}, sizeof(int));
}

bool connection_has_transmitted(struct connection *connection) {
    int queued_bytes = 0;
    if (connection->unsent.len)
        return false;
    if (ioctl(connection->fd, SIOCOUTQNSD, &queued_bytes) || !queued_bytes)
        return true;
    await_transmission(connection, true);
    uv_poll_start(&connection->poll, UV_READABLE | UV_WRITABLE, on_ready);
    return false;
}

static void flush(struct connection *connection) {
    if (connection->awaits_transmission)
        await_transmission(connection, false);
    connection->unsent_from +=
        send_some(connection, span_after(buf_span(&connection->unsent), connection->unsent_from));
    if (connection->unsent_from < connection->unsent.len)
        return;
    buf_fini(&connection->unsent);
    connection->unsent_from = 0;
    uv_poll_start(&connection->poll, UV_READABLE, on_ready);
    if (connection->hooks->drained)
        connection->hooks->drained(connection->owner);
}

bool connection_is_backed_up(const struct connection *connection) { return connection->unsent.len; }

struct buf *connection_scratch(void) {
    scratch.len = 0;
    return &scratch;
}

void connection_write(struct connection *connection, struct span bytes) {
    connection->earliest_ns = clock_now_ns();
    if (connection->tls) {
        encrypted.len = 0;
        tls_encrypt(connection->tls, bytes, &encrypted);
        bytes = buf_span(&encrypted);
    }
    write_raw(connection, bytes);
}

/* The peer's FIN acknowledges all bytes that reached it first. Later bytes get a reset: EPIPE. */
bool connection_was_unheard(const struct connection *connection) {
    int unacknowledged = 0, error = 0;
    ioctl(connection->fd, SIOCOUTQ, &unacknowledged);
    getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return unacknowledged > 0 || error == EPIPE;
}

static void receive_tls(struct connection *connection, struct span bytes,
                        const struct arrival *arrival) {
    decrypted.len = encrypted.len = 0;
    enum tls_state state = tls_receive(connection->tls, bytes, &decrypted, &encrypted);
    char reason[200];
    if (state == TLS_FAILED)
        tls_describe_failure(connection->tls, reason, sizeof reason);
    write_raw(connection, buf_span(&encrypted));
    if (state == TLS_OPEN && connection->handshaking) {
        connection->handshaking = false;
        connection->hooks->opened(connection->owner);
    }
    if (decrypted.len && connection->fd >= 0)
        connection->hooks->received(connection->owner, buf_span(&decrypted), arrival);
    if (state == TLS_CLOSED && connection->fd >= 0)
        connection->hooks->ended(connection->owner, OUTCOME_OK, NULL);
    if (state == TLS_FAILED && connection->fd >= 0)
        connection->hooks->ended(connection->owner, OUTCOME_TLS, reason);
}

void connection_start_tls(struct connection *connection, struct tls_trust *trust,
                          const char *host) {
    connection->tls = tls_new(trust, host);
    connection->handshaking = true;
    receive_tls(connection, span_of(""), NULL);
}

static struct arrival arrival_of(struct connection *connection, struct msghdr *message) {
    int64_t now_ns = clock_now_ns();
    struct arrival arrival = {.at_ns = now_ns, .read_ns = now_ns};
    const struct cmsghdr *control = CMSG_FIRSTHDR(message);
    if (control && control->cmsg_level == SOL_SOCKET && control->cmsg_type == SCM_TIMESTAMPNS) {
        struct timespec stamp;
        memcpy(&stamp, CMSG_DATA(control), sizeof stamp);
        int64_t at_ns = timespec_to_ns(stamp) - clock_unix_offset_ns(now_ns);
        /* A stamp from before a step of the system clock is off by that step. */
        arrival.stamped = at_ns <= now_ns && at_ns >= connection->earliest_ns - NS_PER_MS &&
                          at_ns >= clock_last_step_ns();
        if (arrival.stamped)
            arrival.at_ns = max_i64(at_ns, connection->earliest_ns);
    }
    connection->earliest_ns = arrival.at_ns;
    return arrival;
}

/* Returns whether the socket may hold more. */
static bool receive(struct connection *connection) {
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
    struct iovec room = {buf_reserve(&raw, READ_BYTES), READ_BYTES};
    struct msghdr message = {.msg_iov = &room,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t count = recvmsg(connection->fd, &message, 0);
    if (count <= 0) {
        if (count == 0 && connection->was_reset)
            connection->hooks->ended(connection->owner, OUTCOME_RESET, strerror(ECONNRESET));
        else if (count == 0)
            connection->hooks->ended(connection->owner, OUTCOME_OK, NULL);
        else if (errno != EAGAIN && errno != EINTR)
            connection->hooks->ended(connection->owner, OUTCOME_RESET, strerror(errno));
        return false;
    }
    struct arrival arrival = arrival_of(connection, &message);
    arrival.more_queued = count == READ_BYTES;
    struct span bytes = {raw.at, (size_t)count};
    if (connection->tls)
        receive_tls(connection, bytes, &arrival);
    else
        connection->hooks->received(connection->owner, bytes, &arrival);
    return connection->fd >= 0;
}

/* Polling a closed local port can join a socket to itself, which would then block the server. */
static bool is_joined_to_itself(int fd) {
    union address ours = {0}, theirs = {0};
    socklen_t size = sizeof ours;
    return !getsockname(fd, &ours.any, &size) && !getpeername(fd, &theirs.any, &size) &&
           !memcmp(&ours, &theirs, size);
}

static void finish_connecting(struct connection *connection) {
    int cause = 0;
    getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    if (!cause && is_joined_to_itself(connection->fd)) {
        setsockopt(connection->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
        cause = ECONNREFUSED;
    }
    if (cause) {
        connection->hooks->ended(connection->owner, OUTCOME_CONNECT, strerror(cause));
        return;
    }
    connection->connecting = false;
    uv_poll_start(&connection->poll, UV_READABLE, on_ready);
    connection->hooks->opened(connection->owner);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    struct connection *connection = poll->data;
    if (connection->connecting) {
        finish_connecting(connection);
    } else if (status < 0) {
        /* libuv has stopped watching, but what came before the reset is still there to read. */
        while (receive(connection)) {
        }
        if (connection->fd >= 0)
            connection->hooks->ended(connection->owner, OUTCOME_RESET, strerror(ECONNRESET));
    } else {
        if (events & UV_WRITABLE)
            flush(connection);
        if (events & UV_READABLE && connection->fd >= 0)
            receive(connection);
    }
}

static void on_closed(uv_handle_t *handle) {
    struct connection *connection = handle->data;
    tls_free(connection->tls);
    buf_fini(&connection->unsent);
    free(connection);
}

void connection_close(struct connection *connection) {
    if (!connection)
        return;
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    close(connection->fd);
    connection->fd = -1;
}

void connection_release_thread(void) {
    buf_fini(&raw);
    buf_fini(&decrypted);
    buf_fini(&encrypted);
    buf_fini(&scratch);
}
