#include "plan/plan.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "plan/combinations.h"

bool plan_has(const struct plan *plan, const char *option) {
    return settings_find(&plan->settings, option);
}

bool plan_blame(const struct plan *plan, const char *option, struct error *err) {
    const struct setting *setting = settings_find(&plan->settings, option);
    return setting && setting_blame(setting, err);
}

const struct number_list *plan_loads(const struct plan *plan) {
    return (const struct number_list *[]){&plan->load.concurrency, &plan->load.batch,
                                          &plan->load.rate, &plan->load.speed}[plan->load.kind];
}

bool plan_embeds(const struct plan *plan) {
    return plan->server.api && !strcmp(plan->server.api, "embeddings");
}

const char *plan_format(const struct plan *plan) {
    return plan->format ? plan->format : plan->json ? "json" : "table";
}

static bool check_launch(const struct plan *plan, struct error *err) {
    const char *stray = plan->launch.keep_server         ? "keep-server"
                        : plan->launch.relaunch          ? "relaunch"
                        : plan->launch.stop_command      ? "stop-command"
                        : plan_has(plan, "stop-timeout") ? "stop-timeout"
                        : plan->launch.environment.count ? "env"
                                                         : NULL;
    if (stray && !plan->launch.command)
        return fail(err, "--%s applies only to a launched server; put its command after --", stray);
    return true;
}

static bool check_load(const struct plan *plan, struct error *err) {
    const struct amount *requests = &plan->load.requests;
    bool steady = !strcmp(plan->load.window, "steady");
    if (plan->workload.trace && steady)
        return fail(err,
                    "a trace is replayed as it is, so it has no steady window; leave out --window");
    if (plan->load.batch.count && steady)
        return fail(err,
                    "a batch pauses between rounds, so it has no steady window; use --concurrency");
    for (size_t i = 0; i < plan->load.batch.count && !requests->per_stream; i++)
        if (fmod((double)requests->count, plan->load.batch.items[i]) != 0)
            return fail(err,
                        "--requests %" PRId64
                        " is not a whole number of batches of %.0f; use --rounds",
                        requests->count, plan->load.batch.items[i]);
    if (load_is_open(plan->load.kind) && !plan->load.max_concurrency &&
        (requests->per_stream || plan->load.warmup.per_stream))
        return fail(err,
                    "a rate has no streams to count by; give a plain number, or --max-concurrency");
    if (!load_is_open(plan->load.kind) &&
        (plan->load.max_concurrency || plan_has(plan, "arrivals")))
        return fail(err, "--%s applies only with --rate; add that, or leave it out",
                    plan->load.max_concurrency ? "max-concurrency" : "arrivals");
    if (plan->load.max_concurrency > MAX_STREAMS)
        return fail(err, "--max-concurrency can be %d at most; leave it out for no cap",
                    MAX_STREAMS);
    return true;
}

static bool check_search(const struct plan *plan, struct error *err) {
    if (!plan->load.find_max)
        return true;
    const struct number_list *bounds = plan_loads(plan);
    if (!slo_is_set(&plan->rules.slo))
        return fail(err, "--find-max needs a target; add one, such as --slo ttft=500ms,tpot=50ms");
    if (plan->load.rate.count && !strcmp(plan->load.find_max, "concurrency"))
        return fail(err, "--find-max concurrency and --rate cannot go together; leave one out");
    if (plan->load.concurrency.count && plan->load.kind == LOAD_RATE)
        return fail(err, "--find-max rate and --concurrency cannot go together; leave one out");
    if (bounds->count > 2 || (bounds->count == 2 && bounds->items[0] > bounds->items[1]))
        return fail(err, "with --find-max, give the lowest load, or the lowest and the highest");
    return (plan->workload.lengths.count == 1 && plan->load.repeats == 1) ||
           fail(err, "--find-max searches once, at one pair of lengths; for several, use --vary");
}

static bool check_work(const struct plan *plan, struct error *err) {
    if (plan->server.no_stream && slo_needs_streaming(&plan->rules.slo))
        return fail(err, "a whole reply has only an E2E; give --slo e2e=TIME, or stream");
    if (plan->workload.think_ns && plan->load.kind != LOAD_CONCURRENCY &&
        (plan->load.kind != LOAD_RATE || plan->workload.turns == 1))
        return fail(err, "--think-time applies only with --concurrency, or --rate and --turns");
    bool embeds = plan_embeds(plan);
    if (plan->workload.inputs > 1 && !embeds)
        return fail(err, "--inputs applies only with --api embeddings; add that, or leave it out");
    if (embeds &&
        (plan->workload.turns > 1 || plan->workload.trace || plan_has(plan, "output-tokens") ||
         plan_has(plan, "lengths") || plan->table == &phases_options))
        return fail(err, "embeddings generate nothing, so they take no output length, turns, trace "
                         "or phases; use llmdyno run with --input-tokens");
    if (plan->workload.trace_to_ns && plan->workload.trace_to_ns <= plan->workload.trace_from_ns)
        return fail(err, "--trace-to must be later than --trace-from");
    for (size_t i = 0; i < plan->workload.lengths.count; i++) {
        int32_t least = plan->workload.lengths.items[i].input.min;
        if (least && plan->workload.shared_prefix_tokens >= least)
            return fail(err,
                        "--shared-prefix is part of the prompt, so --input-tokens must be above "
                        "it; it is %d",
                        least);
    }
    return true;
}

/* A data set or a trace has lengths of its own. */
static void pair_lengths(struct plan *plan, bool embeds) {
    bool has_own = plan->workload.dataset || plan->workload.trace;
    if (has_own && !plan_has(plan, "input-tokens"))
        plan->workload.input_tokens.items[0] = (struct range){0};
    if (embeds || (has_own && !plan_has(plan, "output-tokens")))
        plan->workload.output_tokens.items[0] = (struct range){0};
    for (size_t i = 0; i < plan->workload.input_tokens.count; i++)
        for (size_t j = 0; j < plan->workload.output_tokens.count; j++)
            APPEND(plan->workload.lengths.items, plan->workload.lengths.count) = (struct lengths){
                plan->workload.input_tokens.items[i], plan->workload.output_tokens.items[j]};
}

static void choose_load(struct plan *plan) {
    bool seeks_rate = plan->load.find_max && !strcmp(plan->load.find_max, "rate");
    plan->load.kind = plan->workload.trace                  ? LOAD_TRACE
                      : plan->load.rate.count || seeks_rate ? LOAD_RATE
                      : plan->load.batch.count              ? LOAD_BATCH
                                                            : LOAD_CONCURRENCY;
    if (plan->load.find_max)
        plan->load.find_max = !strcmp(plan->load.find_max, "true") && plan->load.rate.count ? "rate"
                              : seeks_rate                                                  ? "rate"
                                           : "concurrency";
}

static void list_metrics_pages(struct plan *plan) {
    for (size_t i = 0; i < plan->server.metrics_urls.count; i++)
        for (struct span rest = span_of(plan->server.metrics_urls.items[i]), page;
             span_split(&rest, ",", &page);)
            if (!span_is(page, "none"))
                APPEND(plan->server.metrics_pages.items, plan->server.metrics_pages.count) =
                    text_store_keep(&plan->texts, span_copy(page));
}

static bool url_ends_in(const char *url, const char *route) {
    const char *scheme_end = strstr(url, "://"),
               *path = strchr(scheme_end ? scheme_end + 3 : url, '/');
    size_t len = path ? strcspn(path, "?") : 0;
    while (len && path[len - 1] == '/')
        len--;
    return path && len >= strlen(route) &&
           !strncmp(path + len - strlen(route), route, strlen(route));
}

static void fill_in_defaults(struct plan *plan) {
    list_metrics_pages(plan);
    choose_load(plan);
    if (!plan->server.api && plan->server.url && url_ends_in(plan->server.url, "/embeddings"))
        plan->server.api = "embeddings";
    bool embeds = plan_embeds(plan);
    plan->server.no_stream |= embeds;
    if (!plan->server.ready_timeout_ns)
        plan->server.ready_timeout_ns = (plan->launch.command ? 3600 : 600) * NS_PER_S;
    if (!plan->load.window)
        plan->load.window = plan->load.batch.count || plan->workload.trace ? "whole" : "steady";
    if (!plan->workload.lengths.count)
        pair_lengths(plan, embeds && plan->table == &run_options);
    if (!plan->workload.salt)
        plan->workload.salt =
            text_store_keep(&plan->texts, format_text("%016" PRIx64, random_fresh_seed()));
}

bool plan_complete(struct plan *plan, struct error *err) {
    const struct option_table *table = plan->table;
    plan->rules.gpu_hour_price = NAN;
    if (!options_apply(table, &plan->settings, plan, err))
        return false;
    bool launches = options_find(table, span_of("power"), NULL);
    if (plan->launch.command && !launches)
        return fail(err, "%s launches nothing; to launch a server, use llmdyno run",
                    table->command);
    if (plan->launch.command && !*plan->launch.command)
        return fail(err, "nothing follows --; put a command there");
    if (launches &&
        (plan->power.interval_ns < 10 * NS_PER_MS || plan->power.interval_ns > 2 * NS_PER_S))
        return fail(
            err,
            "--power-interval must be from 10ms to 2s, since gaps of over 3 s are not bridged");
    if (table == &monitor_options)
        return plan->launch.command ||
               fail(err, "there is nothing to monitor; put your command after --");
    if (!options_find(table, span_of("url"), NULL))
        return true;
    plan->server.url = plan->server.urls.count ? plan->server.urls.items[0] : NULL;
    if (plan->server.urls.count > 1 && table == &phases_options)
        return fail(err, "phases profiles one server; give one --url");
    if (!plan->server.url)
        return fail(
            err,
            "--url is missing; say where the server listens, like --url http://127.0.0.1:8000");
    if (table == &run_options && !combinations_check(&plan->settings, err))
        return false;
    fill_in_defaults(plan);
    return check_launch(plan, err) && check_load(plan, err) && check_search(plan, err) &&
           check_work(plan, err);
}

static json_t *setting_to_json(const struct plan *plan, const struct option *row) {
    const void *field = (const char *)plan + row->offset;
    const struct setting *given = settings_find(&plan->settings, row->name);
    if (row->parse == parse_switch)
        return json_boolean(*(const bool *)field);
    if (field == &plan->load.window || field == &plan->workload.salt ||
        field == &plan->load.find_max)
        return text_to_json(*(const char *const *)field);
    if (!given &&
        (field == &plan->workload.input_tokens || field == &plan->workload.output_tokens) &&
        (plan_has(plan, "lengths") || plan->workload.dataset || plan->workload.trace))
        return json_null();
    if (!given || !option_repeats(row))
        return text_to_json(given ? given->text : row->fallback);
    const struct text_list *list = field == &plan->variations ? &plan->launch.varied : field;
    json_t *texts = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(texts, text_to_json(list->items[i]));
    return texts;
}

json_t *plan_to_json(const struct plan *plan) {
    const struct option_table *table = plan->table;
    json_t *json = json_object(), *command = plan->launch.command ? json_array() : json_null();
    for (const struct option *row = table->rows; row < table->rows + table->count; row++)
        if (row->name && options_has(table, row))
            json_object_set_new(json, row->name, setting_to_json(plan, row));
    for (char *const *word = plan->launch.command; word && *word; word++)
        json_array_append_new(command, foreign_text_to_json(*word));
    json_object_set_new(json, "command", command);
    return json;
}

void plan_add_command_line(const struct plan *plan, const char *url, struct buf *out) {
    static const char *const left_out[] = {"url",  "out",  "salt",   "case",
                                           "vary", "json", "format", "resume"};
    buf_printf(out, "llmdyno %s --url ", plan->table->command);
    text_add_shell_word(out, url);
    for (const struct setting *setting = plan->settings.items;
         setting < plan->settings.items + plan->settings.count; setting++) {
        const struct option *option = setting->option;
        bool is_shown = option->value || *((const bool *)plan + option->offset);
        for (size_t i = 0; i < COUNT_OF(left_out); i++)
            is_shown &= strcmp(option->name, left_out[i]) != 0;
        if (!is_shown)
            continue;
        bool has_value =
            option->value && (option->value[0] != '[' || strcmp(setting->text, "true") != 0);
        buf_printf(out, " --%s%s", option->name, has_value ? " " : "");
        if (has_value)
            text_add_shell_word(out, setting->text);
    }
    buf_add_text(out, plan->launch.command ? " -- " : "");
    text_add_shell_command(out, plan->launch.command);
}

void plan_fini(struct plan *plan) {
    text_store_fini(&(struct text_store){plan->server.urls.items, plan->server.urls.count});
    free(plan->server.headers.items);
    free(plan->server.metrics_urls.items);
    free(plan->server.metrics_pages.items);
    power_requests_fini(&plan->power.sources);
    json_decref(plan->server.extra_body);
    free(plan->load.concurrency.items);
    free(plan->load.batch.items);
    free(plan->load.rate.items);
    free(plan->workload.input_tokens.items);
    free(plan->workload.output_tokens.items);
    free(plan->workload.lengths.items);
    free(plan->load.speed.items);
    free(plan->workload.longest_row.items);
    free(plan->launch.environment.items);
    free(plan->launch.varied.items);
    free(plan->variations.items);
    free(plan->picked_cases.items);
    free(plan->launch.command);
    free(plan->settings.items);
    text_store_fini(&plan->texts);
}
