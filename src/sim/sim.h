/* A simulated OpenAI-style engine: the demo, and a known answer for tests. */
#pragma once

#include "base/error.h"
#include "sim/batcher.h"

struct sim_settings {
    const char *host;
    int64_t port, load_time_ns, context_tokens, cache_tokens, idle_w, peak_w;
    bool triton_metrics;
    struct cost_model costs;
};

struct sim;

/* Starts listening. */
struct sim *sim_new(const struct sim_settings *settings, struct error *err);
const char *sim_url(const struct sim *sim);
/* Serves until a signal comes, and returns it. */
int sim_serve(struct sim *sim);
void sim_free(struct sim *sim);
