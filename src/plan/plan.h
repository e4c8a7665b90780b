/* What the user asked for, checked before anything is launched. */
#pragma once

#include "analysis/rules.h"
#include "base/memory.h"
#include "engines/engines.h"
#include "gate/options.h"
#include "plan/options.h"
#include "recording/load_kind.h"
#include "server/options.h"

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it is laid out to be read */
struct plan {
    const char *name;        /* the case and the varied values, or NULL */
    const json_t *all_names; /* of the plans that run with it */
    struct text_list picked_cases, variations;
    bool dry_run;

    struct server_options server;
    struct launch_options launch;
    struct load_options load;
    struct workload_options workload;
    struct point_rules rules;
    struct gate_options gate;
    struct power_options power;

    const char *megatron_config;
    bool force;
    int64_t rank_timeout_ns;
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
