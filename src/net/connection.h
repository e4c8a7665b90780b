/* A non-blocking TCP connection, with or without TLS, that says when the kernel got each read. */
#pragma once

#include <uv.h>

#include "net/endpoint.h"
#include "recording/outcome.h"

struct arrival {
    int64_t at_ns;    /* when the last of these bytes reached the machine */
    int64_t read_ns;  /* when we read them */
    bool stamped;     /* at_ns is the kernel's; otherwise it equals read_ns */
    bool more_queued; /* the stamp may belong to bytes that are not read yet */
};

/* Any hook may close the connection. */
struct connection_hooks {
    void (*opened)(void *owner); /* after connecting, and again after a TLS handshake */
    void (*received)(void *owner, struct span bytes, const struct arrival *arrival);
    /* The owner must close it. OUTCOME_OK is an orderly end. */
    void (*ended)(void *owner, enum outcome why, const char *reason);
    /* Optional. The socket has taken the last of what was copied for it. */
    void (*drained)(void *owner);
};

struct connection;

/* NULL, with errno set, if it fails at once. */
struct connection *connection_open(uv_loop_t *loop, const union address *address,
                                   const struct connection_hooks *hooks, void *owner);
/* Takes over an accepted, non-blocking socket. */
struct connection *connection_adopt(uv_loop_t *loop, int fd, const struct connection_hooks *hooks,
                                    void *owner);
void connection_start_tls(struct connection *connection, struct tls_trust *trust, const char *host);
/* The calling thread's buffer, emptied, in which to put together the bytes of one write. */
struct buf *connection_scratch(void);
/* Copies what the socket does not take at once. A broken socket is reported through `ended`. */
void connection_write(struct connection *connection, struct span bytes);
/* Whether some bytes wait for room in the socket. */
bool connection_is_backed_up(const struct connection *connection);
/* Whether the kernel, too, has sent all that was written. If not, `drained` will be called. */
bool connection_has_transmitted(struct connection *connection);
/* Whether the peer has yet to take some of what we wrote, or had when it closed. */
bool connection_was_unheard(const struct connection *connection);
/* No hook is called afterwards. Closing NULL is harmless. */
void connection_close(struct connection *connection);
/* Frees the calling thread's buffers. */
void connection_release_thread(void);
