/* The simulated engine's state and its connections, shared by the files of sim/. */
#pragma once

#include "base/alarm.h"
#include "base/waiter.h"
#include "net/connection.h"
#include "net/http.h"
#include "sim/metrics.h"
#include "sim/power_meter.h"
#include "sim/prefix_cache.h"
#include "sim/sim.h"

#define SIM_MODEL "simulated"

struct peer {
    struct sim *sim;
    struct connection *connection;
    struct http_reader reader;
    struct buf target, body;
    int64_t arrived_ns;
    /* The generation under way. */
    const struct format *format;
    bool generating, stream, usage, running_usage, has_schema;
    int32_t inputs;
    int64_t id;
    struct job job;
    LIST_ENTRY(peer) place;
};

struct sim {
    struct sim_settings settings;
    struct waiter waiter;
    struct alarm alarm;
    uv_poll_t listener;
    int listener_fd;
    char url[80];
    int64_t ready_ns, requests;
    struct batcher batcher;
    struct prefix_cache cache;
    struct power_meter meter;
    struct sim_metrics metrics;
    LIST_HEAD(, peer) peers;
    struct buf text, out; /* scratch */
};

/* Answers the request that has just been read. */
void routes_serve(struct peer *peer);
void routes_send_token(struct job *job, int64_t at_ns);
