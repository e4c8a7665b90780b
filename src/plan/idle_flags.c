#include "plan/idle_flags.h"

#include <ctype.h>
#include <math.h>

#include "cluster/cluster.h"
#include "plan/combinations.h"

static bool has_no_baseline(const struct plan *plan) { return !plan->gate.baseline; }

static bool cuts_rows(const struct plan *plan) {
    return plan->workload.lengths.count && plan->workload.lengths.items->input.max;
}
static bool keeps_lengths(const struct plan *plan) {
    return !cuts_rows(plan) || plan->workload.repeat_word;
}
static bool has_even_gaps(const struct plan *plan) { return isinf(plan->load.arrival_shape); }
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
    const struct setting *power = settings_find(&plan->settings, "power");
    return power && !strcmp(power->text, "none");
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

static const struct rule {
    const char *name;
    bool (*is_idle)(const struct plan *plan);
    const char *when;
    bool may_be_planned; /* a plan file serves for other runs too, where it has an effect */
} rules[] = {
    {"max-repeats", has_no_baseline, "without --baseline", true},
    {"relaunch", launches_once, "with one repeat", true},
    {"rank-timeout", has_one_rank, "without several MPI ranks", true},

    {"gpus", has_no_meter, "with --power none", true},
    {"power-interval", has_no_meter, "with --power none", true},
    {"gpu-hour-price", counts_no_gpus, "with --power none and no --gpu-count", true},
    {"ca-file", has_no_tls, "without an https URL to check against its PEM file", true},
    {"json", formats_otherwise, "with another --format", true},
    {"salt", salts_nothing, "with --no-salt or --repeat-word", true},
    {"warmup-batch", has_no_warmup, "with --warmup 0", true},
    {"length-field", plan_embeds, "on embeddings", false},
    {"template-on-top", keeps_lengths, "on prompts that keep their own length", false},
    {"longest-row", cuts_rows, "with --input-tokens, which joins and cuts the rows", false},
    {"exact-rate", has_even_gaps, "on constant arrivals", false},
};

bool idle_flags_check(const struct plan *plans, size_t count, struct error *err) {
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        const struct setting *idle = NULL;
        bool has_effect = false;
        for (const struct plan *plan = plans; plan < plans + count; plan++) {
            const struct setting *setting = settings_find(&plan->settings, rule->name);
            if (!setting ||
                (!setting->option->value && !*((const bool *)plan + setting->option->offset)))
                continue;
            has_effect |= !rule->is_idle(plan) || (setting->file && rule->may_be_planned);
            idle = setting;
        }
        if (!idle || has_effect)
            continue;
        error_set(err, ERROR_INPUT, "--%s has no effect %s; leave it out", rule->name, rule->when);
        return idle->file && fail_within(err, "%s, line %d", idle->file, idle->line);
    }
    return true;
}

const struct setting *idle_flags_replacement(const struct settings *flags,
                                             const struct setting *flag) {
    const struct option *option = flag->option;
    if (!option->value || option_repeats(option) || !strcmp(option->name, "url"))
        return NULL;
    const struct setting *last = settings_find(flags, option->name);
    return strcmp(flag->text, last->text) ? last : NULL;
}

bool idle_flags_check_repeats(const struct settings *flags, struct error *err) {
    for (const struct setting *flag = flags->items; flag < flags->items + flags->count; flag++) {
        const struct option *option = flag->option;
        if (!idle_flags_replacement(flags, flag))
            continue;
        bool is_list = strstr(option->value, ",...");
        /* Scripts override numbers so, but two single loads are more likely meant as a sweep. */
        bool is_sweep = (!strcmp(option->name, "concurrency") || !strcmp(option->name, "rate")) &&
                        !strchr(flag->text, ',');
        if (!is_sweep && option->parse != parse_path && option->parse != parse_text &&
            isdigit((unsigned char)*flag->text))
            continue;
        return fail(err,
                    "--%s is given twice, and the second would replace the first; give it once%s",
                    option->name,
                    is_list                              ? ", with commas between its values"
                    : option->parse == parse_json_object ? ", with all of its fields"
                    : option->parse == parse_path        ? ", or use --vary for several"
                                                         : "");
    }
    return true;
}
