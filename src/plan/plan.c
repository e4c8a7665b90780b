#include "plan/plan.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/json.h"

static bool check_combinations(const struct plan *plan, struct error *err) {
    static const char *const rivals[][2] = {
        {"concurrency", "batch"},    {"concurrency", "rate"},     {"batch", "rate"},
        {"requests", "duration"},    {"rounds", "duration"},      {"rounds", "requests"},
        {"lengths", "input-tokens"}, {"lengths", "output-tokens"}};
    static const char *const needs[][2] = {
        {"arrivals", "rate"}, {"max-concurrency", "rate"}, {"rounds", "batch"}};
    static const char *const for_launches[] = {"stop-command", "stop-timeout", "keep-server"};
    const struct arguments *given = &plan->arguments;
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        if (options_given(given, rivals[i][0]) && options_given(given, rivals[i][1]))
            return fail(err, "--%s and --%s cannot go together; leave one out", rivals[i][0],
                        rivals[i][1]);
    for (size_t i = 0; i < COUNT_OF(needs); i++)
        if (plan->table == &run_options && options_given(given, needs[i][0]) &&
            !options_given(given, needs[i][1]))
            return fail(err, "--%s applies only with --%s; add that, or leave it out", needs[i][0],
                        needs[i][1]);
    for (size_t i = 0; i < COUNT_OF(for_launches); i++)
        if (options_given(given, for_launches[i]) && !plan->command)
            return fail(err, "--%s applies only to a launched server; put its command after --",
                        for_launches[i]);
    return true;
}

static bool check_load(const struct plan *plan, struct error *err) {
    const struct amount *requests = &plan->requests;
    bool steady = !strcmp(plan->window, "steady");
    if (plan->batch.count && steady)
        return fail(err,
                    "a batch pauses between rounds, so it has no steady window; use --concurrency");
    for (size_t i = 0; i < plan->batch.count && !requests->per_stream; i++)
        if (fmod((double)requests->count, plan->batch.items[i]) != 0)
            return fail(err,
                        "--requests %" PRId64
                        " is not a whole number of batches of %.0f; use --rounds",
                        requests->count, plan->batch.items[i]);
    if (plan->rate.count && !plan->max_concurrency &&
        (requests->per_stream || plan->warmup.per_stream))
        return fail(err,
                    "a rate has no streams to count by; give a plain number, or --max-concurrency");
    if (plan->max_concurrency > MAX_STREAMS)
        return fail(err, "--max-concurrency can be %d at most; leave it out for no cap",
                    MAX_STREAMS);
    return true;
}

static void pair_lengths(struct plan *plan) {
    for (size_t i = 0; i < plan->input_tokens.count; i++)
        for (size_t j = 0; j < plan->output_tokens.count; j++)
            APPEND(plan->lengths.items, plan->lengths.count) =
                (struct lengths){plan->input_tokens.items[i], plan->output_tokens.items[j]};
}

bool plan_read(struct plan *plan, const struct option_table *table, char *const *words,
               struct error *err) {
    *plan = (struct plan){.table = table, .gpu_hour_price = NAN};
    if (!options_parse(table, words, plan, &plan->arguments, err))
        return false;
    if (plan->arguments.wants_help)
        return true;
    plan->command = plan->arguments.rest;
    if (plan->command && table == &wait_options)
        return fail(err, "wait launches nothing; to launch a server, use llmdyno run");
    if (plan->command && !*plan->command)
        return fail(err, "nothing follows --; put a command there");
    if (table != &wait_options &&
        (plan->power_interval_ns < 10 * NS_PER_MS || plan->power_interval_ns > 2 * NS_PER_S))
        return fail(
            err,
            "--power-interval must be from 10ms to 2s, since gaps of over 3 s are not bridged");
    if (table == &monitor_options)
        return plan->command || fail(err, "there is nothing to monitor; put your command after --");
    if (!plan->url)
        return fail(
            err,
            "--url is missing; say where the server listens, like --url http://127.0.0.1:8000");
    if (!plan->ready_timeout_ns)
        plan->ready_timeout_ns = (plan->command ? 3600 : 600) * NS_PER_S;
    if (!plan->window)
        plan->window = plan->batch.count ? "whole" : "steady";
    if (!plan->lengths.count)
        pair_lengths(plan);
    if (!plan->salt) {
        snprintf(plan->fresh_salt, sizeof plan->fresh_salt, "%016" PRIx64, random_fresh_seed());
        plan->salt = plan->fresh_salt;
    }
    return check_combinations(plan, err) && check_load(plan, err);
}

static json_t *setting_to_json(const struct plan *plan, const struct option *row) {
    const void *field = (const char *)plan + row->offset;
    const json_t *given = json_object_get(plan->arguments.given, row->name);
    if (row->parse == parse_switch)
        return json_boolean(*(const bool *)field);
    if (field == &plan->window || field == &plan->salt)
        return text_to_json(*(const char *const *)field);
    if ((field == &plan->input_tokens || field == &plan->output_tokens) &&
        options_given(&plan->arguments, "lengths"))
        return json_null();
    return given ? json_cleaned(given) : text_to_json(row->fallback);
}

json_t *plan_to_json(const struct plan *plan) {
    const struct option_table *table = plan->table;
    json_t *json = json_object(), *command = plan->command ? json_array() : json_null();
    for (const struct option *row = table->rows; row < table->rows + table->count; row++)
        if (row->name && options_has(table, row))
            json_object_set_new(json, row->name, setting_to_json(plan, row));
    for (char *const *word = plan->command; word && *word; word++)
        json_array_append_new(command, text_to_json(*word));
    json_object_set_new(json, "command", command);
    return json;
}

void plan_fini(struct plan *plan) {
    free(plan->headers.items);
    free(plan->metrics_urls.items);
    power_requests_fini(&plan->power);
    json_decref(plan->extra_body);
    free(plan->concurrency.items);
    free(plan->batch.items);
    free(plan->rate.items);
    free(plan->input_tokens.items);
    free(plan->output_tokens.items);
    free(plan->lengths.items);
    json_decref(plan->arguments.given);
}
