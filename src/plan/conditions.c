#include "plan/conditions.h"

#include <math.h>

#include "cluster/cluster.h"

static bool attaches(const struct plan *plan) { return !plan->launch.command; }
static bool is_closed_loop(const struct plan *plan) { return !load_is_open(plan->load.kind); }

static bool has_no_users_to_think(const struct plan *plan) {
    return plan->workload.think_ns && plan->load.kind != LOAD_CONCURRENCY &&
           (plan->load.kind != LOAD_RATE || plan->workload.turns == 1);
}

const struct condition if_attached = {attaches,
                                      .text = "to a launched server; put its command after --"},
                       if_closed_loop = {is_closed_loop,
                                         .text = "with --rate; add that, or leave it out"},
                       if_nobody_thinks = {has_no_users_to_think,
                                           .text = "with --concurrency, or --rate and --turns"};

static bool has_no_baseline(const struct plan *plan) { return !plan->gate.baseline; }
static bool generates_nothing(const struct plan *plan) { return !plan_generates(plan); }
static bool has_even_gaps(const struct plan *plan) { return isinf(plan->load.arrival_shape); }

static bool cuts_rows(const struct plan *plan) {
    return plan->workload.lengths.count && plan->workload.lengths.items->input.max;
}

static bool keeps_lengths(const struct plan *plan) {
    return !cuts_rows(plan) || plan->workload.repeat_word;
}

static bool has_one_rank(const struct plan *plan) {
    return plan->alone || cluster_launched_size() <= 1;
}

static bool formats_otherwise(const struct plan *plan) {
    return plan->format && strcmp(plan->format, "json") != 0;
}

static bool launches_once(const struct plan *plan) {
    return plan->load.repeats == 1 && !plan->gate.baseline && !plan->load.find_max;
}

static bool salts_nothing(const struct plan *plan) {
    return plan->workload.repeat_word ||
           (plan->workload.no_salt && !plan->workload.shared_prefix_tokens);
}

static bool has_no_warmup(const struct plan *plan) {
    const struct setting *warmup = settings_find(&plan->settings, "warmup");
    return warmup && !strcmp(warmup->text, "0");
}

static bool has_no_meter(const struct plan *plan) {
    return !plan->power.sources.is_auto && !plan->power.sources.count;
}

static bool counts_no_gpus(const struct plan *plan) {
    return has_no_meter(plan) && !plan->rules.gpu_count;
}

static bool has_no_tls(const struct plan *plan) {
    for (size_t i = 0; i < plan->settings.count; i++)
        if (strcasestr(plan->settings.items[i].text, "https://"))
            return false;
    return true;
}

const struct condition
    without_baseline = {has_no_baseline, "without --baseline", true},
    with_one_launch = {launches_once, "with one repeat", true},
    with_one_rank = {has_one_rank, "without several MPI ranks", true},
    without_meter = {has_no_meter, "with --power none", true},
    without_gpu_count = {counts_no_gpus, "with --power none and no --gpu-count", true},
    without_tls = {has_no_tls, "without an https URL to check against its PEM file", true},
    with_other_format = {formats_otherwise, "with another --format", true},
    without_salting = {salts_nothing, "with --no-salt or --repeat-word", true},
    without_warmup = {has_no_warmup, "with --warmup 0", true},
    without_generation = {generates_nothing, "on %s", false},
    with_own_lengths = {keeps_lengths, "on prompts that keep their own length", false},
    with_cut_rows = {cuts_rows, "with --input-tokens, which joins and cuts the rows", false},
    with_even_gaps = {has_even_gaps, "on constant arrivals", false};

/* NULL if the option is not given, or is a switch that is turned off. */
static const struct setting *setting_in_force(const struct plan *plan, const struct option *row) {
    return option_is_off(row, plan) ? NULL : settings_find(&plan->settings, row->name);
}

bool conditions_check_misplaced(const struct plan *plan, struct error *err) {
    for (const struct option *row = NULL; (row = options_next(plan->table, row));)
        if (row->misplaced && setting_in_force(plan, row) && row->misplaced->holds(plan))
            return fail(err, "--%s applies only %s", row->name, row->misplaced->text);
    return true;
}

bool conditions_check_idle(const struct plan *plans, size_t count, struct error *err) {
    for (const struct option *row = NULL; (row = options_next(plans->table, row));) {
        const struct plan *idle = NULL;
        bool has_effect = false;
        for (const struct plan *plan = plans; row->idle && plan < plans + count; plan++) {
            const struct setting *setting = setting_in_force(plan, row);
            if (!setting)
                continue;
            has_effect |=
                !row->idle->holds(plan) || (setting->file && row->idle->spares_plan_files);
            idle = plan;
        }
        if (!idle || has_effect)
            continue;
        char *when = format_text(row->idle->text, idle->server.api);
        error_set(err, ERROR_INPUT, "--%s has no effect %s; leave it out", row->name, when);
        free(when);
        return setting_locate(setting_in_force(idle, row), err);
    }
    return true;
}
