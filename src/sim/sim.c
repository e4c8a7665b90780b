#include "sim/sim.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"
#include "sim/peer.h"

enum { MAX_REQUEST_BYTES = 256 * 1024 * 1024 };

static void drop(struct peer *peer) {
    if (peer->generating)
        batcher_remove(&peer->sim->batcher, &peer->job);
    LIST_REMOVE(peer, place);
    connection_close(peer->connection);
    buf_fini(&peer->target);
    buf_fini(&peer->body);
    free(peer);
}

static void on_body(void *owner, struct span bytes) {
    buf_add(&((struct peer *)owner)->body, bytes);
}

static void on_received(void *owner, struct span bytes, const struct arrival *arrival) {
    struct peer *peer = owner;
    peer->arrived_ns = arrival->at_ns;
    while (bytes.len) {
        enum http_progress progress = http_feed(&peer->reader, &bytes);
        /* Requests may not overtake a reply. */
        if (progress == HTTP_BROKEN || peer->generating || peer->body.len > MAX_REQUEST_BYTES) {
            drop(peer);
            return;
        }
        if (progress == HTTP_COMPLETE) {
            routes_serve(peer);
            http_begin(&peer->reader, HTTP_READS_REQUEST);
            peer->target.len = peer->body.len = 0;
        }
    }
}

static void on_ended(void *owner, enum outcome why, const char *reason) {
    (void)why, (void)reason;
    drop(owner);
}

static void on_connection(uv_poll_t *listener, int status, int events) {
    (void)status, (void)events;
    static const struct connection_hooks hooks = {.received = on_received, .ended = on_ended};
    struct sim *sim = listener->data;
    for (int fd; (fd = accept4(sim->listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
        struct peer *peer = alloc_zeroed(1, sizeof *peer);
        peer->sim = sim;
        peer->reader =
            (struct http_reader){.on_body = on_body, .owner = peer, .target = &peer->target};
        http_begin(&peer->reader, HTTP_READS_REQUEST);
        peer->connection = connection_adopt(&sim->waiter.loop, fd, &hooks, peer);
        LIST_INSERT_HEAD(&sim->peers, peer, place);
    }
}

static bool start_listening(struct sim *sim, struct error *err) {
    const char *host = sim->settings.host;
    int port = (int)sim->settings.port;
    union address address;
    bool is_v4 = !uv_ip4_addr(strcmp(host, "localhost") ? host : "127.0.0.1", port, &address.v4);
    if (!is_v4 && uv_ip6_addr(host, port, &address.v6))
        return fail(err, "--host '%s': give an IP address, such as 127.0.0.1 or ::1", host);
    socklen_t size = is_v4 ? sizeof address.v4 : sizeof address.v6;
    int fd = sim->listener_fd =
        socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(fd, &address.any, size) || listen(fd, UINT16_MAX) ||
        getsockname(fd, &address.any, &size))
        return fail(err, "cannot listen on %s port %d: %s; choose another --host or --port", host,
                    port, strerror(errno));
    snprintf(sim->url, sizeof sim->url, is_v4 ? "http://%s:%d" : "http://[%s]:%d", host,
             ntohs(address.v4.sin_port));
    uv_poll_init(&sim->waiter.loop, &sim->listener, fd);
    sim->listener.data = sim;
    uv_poll_start(&sim->listener, UV_READABLE, on_connection);
    return true;
}

struct sim *sim_new(const struct sim_settings *settings, struct error *err) {
    struct sim *sim = alloc_zeroed(1, sizeof *sim);
    if (!waiter_init(&sim->waiter, err) || !alarm_init(&sim->alarm, &sim->waiter.loop, err)) {
        free(sim);
        return NULL;
    }
    files_raise_limit();
    waiter_catch_signals(&sim->waiter);
    sim->settings = *settings;
    sim->listener_fd = -1;
    sim->ready_ns = clock_now_ns() + settings->load_time_ns;
    sim->meter =
        (struct power_meter){settings->idle_w, settings->peak_w, .started_ns = clock_now_ns()};
    batcher_init(&sim->batcher, &settings->costs, routes_send_token);
    prefix_cache_init(&sim->cache, settings->cache_tokens);
    if (start_listening(sim, err))
        return sim;
    sim_free(sim);
    return NULL;
}

const char *sim_url(const struct sim *sim) { return sim->url; }

int sim_serve(struct sim *sim) {
    while (!sim->waiter.halted) {
        alarm_ring_by(&sim->alarm, batcher_advance(&sim->batcher, clock_now_ns()));
        uv_run(&sim->waiter.loop, UV_RUN_ONCE);
    }
    return sim->waiter.signal;
}

void sim_free(struct sim *sim) {
    for (struct peer *peer = LIST_FIRST(&sim->peers), *next; peer; peer = next) {
        next = LIST_NEXT(peer, place);
        drop(peer);
    }
    alarm_fini(&sim->alarm);
    waiter_fini(&sim->waiter);
    if (sim->listener_fd >= 0)
        close(sim->listener_fd);
    prefix_cache_fini(&sim->cache);
    buf_fini(&sim->text);
    buf_fini(&sim->out);
    connection_release_thread();
    free(sim);
}
