/* The power meters of a run or a monitored command: which to read, and which GPUs to charge. */
#pragma once

#include "analysis/energy.h"
#include "net/url.h"
#include "plan/plan.h"
#include "recording/metering.h"
#include "recording/stages.h"
#include "store/folder.h"
#include "telemetry/sampler.h"

struct power {
    const struct plan *plan;
    struct sampler sampler;
    const char *chosen_by; /* how the charged GPUs were picked, or NULL */
    bool choice_is_final, by_processes, is_unclear;
    bool has_other_nodes; /* whose processes we cannot see */
    size_t announced_gpus;
    struct buf reason; /* why no GPU is charged */
};

/* Starts sampling. An exporter at the `launched` server's own address may come up later. */
bool power_start(struct power *power, const struct plan *plan, const struct url *launched,
                 bool has_other_nodes, struct error *err);
/* For a rank other than 0: only its node's own sources, and only if it `meters_it`. */
bool power_start_on_node(struct power *power, const struct plan *plan, bool meters_it,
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
/* The devices, which the meters add to except between these two. */
struct devices *power_lock(struct power *power);
void power_unlock(struct power *power);
/* Which GPUs are charged now, as a point's recording keeps it. */
json_t *power_metering(struct power *power);
struct metering power_meters(struct power *power);
/* Gives the reason in `doubt` if no device of the kind is charged. */
void power_measure(struct power *power, enum device_kind kind, struct period period,
                   struct energy *energy);
json_t *power_to_json(struct power *power);
bool power_save(struct power *power, const struct folder *folder, const struct stage_marks *marks,
                int64_t until_ns, struct error *err);
/* Frees saved samples that no later period will need. */
void power_forget(struct power *power, int64_t before_ns);
void power_fini(struct power *power);
