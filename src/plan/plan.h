/* What the user asked for, checked before anything is launched. */
#pragma once

#include "engines/engines.h"
#include "plan/options.h"

struct plan {
    /* The server */
    const char *url, *model, *api, *length_field, *ca_file;
    const struct engine *engine;
    bool no_stream;
    struct text_list headers, metrics_urls;
    json_t *extra_body;
    /* Its life */
    char *const *command; /* NULL to attach */
    int64_t ready_timeout_ns, stop_timeout_ns;
    const char *stop_command;
    bool keep_server;
    /* Load; with none of the three lists, concurrency doubles until throughput stops growing. */
    struct number_list concurrency, batch, rate;
    double arrival_shape;
    int64_t max_concurrency;
    /* Length */
    struct amount requests, warmup;
    int64_t rounds, duration_ns, repeats;
    const char *window;
    /* Work */
    struct range_list input_tokens, output_tokens;
    struct lengths_list lengths; /* once checked, every pair to be run */
    int64_t seed;
    const char *salt;
    char fresh_salt[17];
    /* Energy */
    struct power_requests power;
    const char *gpus;
    int64_t power_interval_ns, gpu_count;
    double gpu_hour_price; /* NaN if not given */
    /* Limits */
    int64_t connect_timeout_ns, timeout_ns, idle_timeout_ns;
    double max_error_rate;
    /* Output */
    const char *out;
    bool json;
    const struct option_table *table;
    struct arguments arguments;
};

extern const struct option_table run_options, phases_options, wait_options, monitor_options;

/* The plan borrows `words`, and must not move afterwards. */
bool plan_read(struct plan *plan, const struct option_table *table, char *const *words,
               struct error *err);
/* Every setting, defaults included, under its flag's name. */
json_t *plan_to_json(const struct plan *plan);
void plan_fini(struct plan *plan);
