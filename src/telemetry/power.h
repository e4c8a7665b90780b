/* The power meters of a run or a monitored command: which to read, and which GPUs to charge. */
#pragma once

#include "analysis/energy.h"
#include "base/json.h"
#include "net/url.h"
#include "recording/metering.h"
#include "telemetry/options.h"
#include "telemetry/sampler.h"

struct power {
    const struct power_options *options;
    struct sampler sampler;
    const char *chosen_by; /* how the charged GPUs were picked, or NULL */
    bool choice_is_final, by_processes, is_unclear;
    bool has_other_nodes; /* whose processes we cannot see */
    size_t announced_gpus;
    struct buf reason; /* why no GPU is charged */
};

/* Starts sampling. An exporter at the `launched` server's own address may come up later. */
bool power_start(struct power *power, const struct power_options *options,
                 const struct url *launched, bool has_other_nodes, struct error *err);
/* For a rank other than 0: only its node's own sources, and only if it `meters_it`. */
bool power_start_on_node(struct power *power, const struct power_options *options, bool meters_it,
                         struct error *err);
/* Under --power auto, reads the simulated engine's meter too, and charges only that. */
void power_add_simulated(struct power *power, const char *server_url);
/* Once every source should be up: fails if one is not, and applies --gpus. */
bool power_check(struct power *power, struct waiter *waiter, struct error *err);
bool power_has_meters(const struct power *power);
void power_note_idle(struct power *power, struct period idle);
/* Whether power_choose_by_processes could still tell us anything. */
bool power_wants_processes(const struct power *power);
void power_choose_by_processes(struct power *power, const pid_t *pids, size_t count);
/* Unless processes or --gpus have settled it, charges the GPUs that got busier during `loaded`. */
void power_choose_by_load(struct power *power, struct period loaded, bool keeps_charged);
/* For when every GPU is the right answer to an unclear case. */
void power_choose_all_if_none(struct power *power);
/* Between these two calls, the meters add nothing to the devices. */
struct devices *power_lock(struct power *power);
void power_unlock(struct power *power);
/* Which GPUs are charged now, as a point's recording keeps it. */
struct metering power_metering(struct power *power);
/* Copies, so that analysis and disk writes do not hold the meters up. The second has the samples
 * before `until_ns` that it has not given before. */
struct devices power_copy_devices(struct power *power);
struct devices power_take_unsaved(struct power *power, int64_t until_ns);
/* Frees saved samples that no later period will need. */
void power_forget(struct power *power, int64_t before_ns);
void power_fini(struct power *power);
