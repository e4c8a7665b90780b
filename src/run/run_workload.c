#include "run/run_workload.h"

#include <inttypes.h>

#include "base/console.h"
#include "base/json.h"
#include "report/workload_text.h"

enum { TEMPLATE_TOKENS_PER_TURN = 8 };

bool run_workload_open(struct run *run, struct error *err) {
    const struct server_options *server = &run->plan->server;
    const struct api *api = api_named(server->api);
    struct workload_target target = {.generates = api_has(api, GENERATES),
                                     .model = server->model,
                                     .extra_body = server->extra_body,
                                     .row_apis = api_for_rows()};
    return workload_open(&run->workload, &run->plan->workload, &target, err) &&
           api_check_flag(api, &run->workload, err);
}

struct api_choices run_workload_choices(const struct run *run, const struct server *server) {
    return api_choices_for(&server->template.choices, &run->workload);
}

json_t *run_workload_data_to_json(const struct run *run) {
    return workload_data_to_json(&run->workload);
}

static bool prepare_trace(struct run *run, struct error *err) {
    struct range input;
    if (!workload_fit_trace(&run->workload, &input, err))
        return false;
    if (run_prepare(run, input, err))
        return true;
    if (err->kind == ERROR_INPUT && !run->workload.context_tokens)
        fail_within(
            err, "give the server's limit as --context-tokens, and longer rows will be left out");
    return false;
}

static bool check_lengths(const struct run *run, struct lengths pair, struct error *err) {
    int64_t turns = pair.input.max ? workload_turns(&run->workload) : 1;
    int64_t tokens =
        turns * (pair.input.max + pair.output.max) + (turns - 1) * TEMPLATE_TOKENS_PER_TURN;
    if (run_check_context(run, tokens, err))
        return true;
    return turns > 1 && fail_within(err, "by the last of %" PRId64 " turns", turns);
}

static bool prepare_prompts(struct run *run, struct error *err) {
    const struct workload_options *options = run->workload.options;
    for (size_t i = 0; i < options->lengths.count; i++)
        if (!check_lengths(run, options->lengths.items[i], err))
            return false;
    if (!run_prepare(run, workload_calibration_range(&run->workload), err))
        return false;
    struct token_counter counter = run_token_counter(run);
    progress_activity(&run->target.progress, "having the server count the data set's text");
    bool ok = !options->dataset || workload_fit_dataset(&run->workload, &counter, err);
    server_disconnect(&run->target.server);
    return ok;
}

static void announce_data(const struct workload *workload) {
    json_t *data = workload_data_to_json(workload);
    struct buf text = {0};
    workload_text_add_data(data, &text);
    workload_text_add_ignored(data, &text);
    if (workload->trace.unit && !workload->options->trace_unit)
        buf_add_text(&text, " --trace-unit sets another unit.");
    if (text.len)
        console_say("%s", buf_text(&text));
    buf_fini(&text);
    json_decref(data);
}

bool run_workload_prepare(struct run *run, struct error *err) {
    const struct server *server = &run->target.server;
    struct workload *workload = &run->workload;
    workload->context_tokens = server->context_tokens;
    bool ok = api_check_rows(server->template.choices.api, workload, err) &&
              (workload->options->trace ? prepare_trace(run, err) : prepare_prompts(run, err));
    if (ok)
        announce_data(workload);
    return ok;
}

json_t *run_workload_fingerprint(const struct run *run) {
    const struct server *server = &run->target.server;
    const struct api_template *template = &server->template;
    json_t *json = template->path
                       ? OBJECT_OF({"model", server_model_fingerprint(server)},
                                   {"api", json_string(template->choices.api->name)},
                                   {"request", api_template_fingerprint(template, &run->workload)})
                       : json_object();
    json_object_update_new(json, plan_fingerprint(run->plan));
    workload_add_fingerprint(&run->workload, json);
    return json;
}
