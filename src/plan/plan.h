/* What the user asked for, checked before anything is launched. */
#pragma once

#include "base/load_kind.h"
#include "base/memory.h"
#include "engines/engines.h"
#include "plan/options.h"

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it is laid out to be read */
struct plan {
    const char *name;        /* the case and the varied values, or NULL */
    const json_t *all_names; /* of the plans that run with it */
    struct text_list varied; /* each NAME=VALUE */
    struct text_list picked_cases, variations;
    bool dry_run;

    /* The server */
    const char *url; /* the first of `urls` */
    struct text_list urls;
    const char *model, *api, *length_field, *ca_file;
    const struct engine *engine;
    int64_t context_tokens;
    bool no_stream;
    struct text_list headers, metrics_urls;
    struct text_list metrics_pages; /* those, an address each, and without "none" */
    json_t *extra_body;
    /* Its life */
    char **command; /* NULL to attach */
    struct text_list environment;
    int64_t ready_timeout_ns, stop_timeout_ns;
    const char *stop_command;
    bool keep_server, relaunch;
    /* Load; with no list, concurrency doubles until throughput stops growing. */
    enum load_kind load_kind;
    struct number_list concurrency, batch, rate, speed;
    const char *trace, *trace_unit;
    int64_t trace_from_ns, trace_to_ns, block_tokens;
    double arrival_shape;
    bool exact_rate;
    int64_t max_concurrency;
    /* Length */
    struct amount requests, warmup;
    int64_t rounds, duration_ns, repeats, warmup_batch;
    const char *window;
    /* Work */
    struct range_list input_tokens, output_tokens;
    struct lengths_list lengths; /* once checked, every pair to be run; 0 for the data's own */
    int64_t seed;
    const char *salt;
    const char *dataset, *repeat_word;
    bool no_salt, shuffle, template_on_top;
    struct lengths_list longest_row;
    int64_t dataset_mib, shared_prefix_tokens, prefix_groups, turns, think_ns, inputs;

    /* Targets */
    struct slo slo;
    double attainment;
    const char *find_max; /* "concurrency", "rate" or NULL */

    /* The gate */
    const char *baseline, *platform, *megatron_config;
    const char *gated, *tolerance, *max_gain, *allow_different;
    int64_t max_repeats;
    bool force, has_own_baseline; /* not that of every plan of the command */
    /* Energy */
    struct power_requests power;
    const char *gpus;
    int64_t power_interval_ns, gpu_count;
    double gpu_hour_price; /* NaN if not given */
    /* Limits */
    int64_t connect_timeout_ns, timeout_ns, idle_timeout_ns;
    double max_error_rate;
    /* The client */
    int64_t workers, rank_timeout_ns;
    bool alone;

    /* Output */
    const char *out, *resume, *format;
    bool json;
    const struct option_table *table;
    struct settings settings;
    const struct arguments
        *arguments;            /* that a folder of its own is to keep for --resume, or NULL */
    struct text_list operands; /* borrowed */
    struct text_store texts;
};

extern const struct option_table run_options, phases_options, wait_options, monitor_options,
    baseline_options, compare_options, report_options;

/* Given its table, settings and command: parses them, fills in defaults and checks the whole. */
bool plan_complete(struct plan *plan, struct error *err);
bool plan_has(const struct plan *plan, const char *option);
/* Puts where the option was set before the message. Returns false. */
bool plan_blame(const struct plan *plan, const char *option, struct error *err);
/* The list that the plan sweeps, which may be empty. */
const struct number_list *plan_loads(const struct plan *plan);
bool plan_embeds(const struct plan *plan);
/* What --format and --json come to. */
const char *plan_format(const struct plan *plan);
/* What two runs must share to be compared. It leaves out the URL, the salt and the server. */
json_t *plan_fingerprint(const struct plan *plan);
/* Every setting, defaults included, under its flag's name. */
json_t *plan_to_json(const struct plan *plan);
/* The command that repeats the run, with a new salt and folder. `url` is them all, without
 * credentials. */
void plan_add_command_line(const struct plan *plan, const char *url, struct buf *out);
void plan_fini(struct plan *plan);
