#include "run/run_workload.h"

#include <inttypes.h>

#include "base/console.h"
#include "base/json.h"
#include "engines/request_fields.h"
#include "report/workload_text.h"

enum { CALIBRATION_TOKENS = 256, JOINT_TOKENS = 8 /* that a template puts after a reply */ };

/* The caller releases them. */
static json_t *replaced_fields(const struct plan *plan) {
    json_t *replaced = json_pack("{s:n,s:n}", "stream", "stream_options");
    json_object_update(replaced, plan->server.extra_body);
    if (plan->server.model)
        json_object_set(replaced, "model", json_null());
    if (plan->workload.lengths.count && plan->workload.lengths.items->output.max)
        json_object_update_new(replaced,
                               json_pack("{s:n,s:n,s:n,s:n}", "max_tokens", "max_completion_tokens",
                                         "max_new_tokens", "n_predict"));
    return replaced;
}

static bool read_dataset(struct run *run, const json_t *replaced, struct error *err) {
    const struct plan *plan = run->plan;
    struct dataset_settings settings = {
        (size_t)plan->workload.dataset_mib << 20, (int)plan->workload.turns,
        plan->workload.lengths.items->input.max || plan->workload.inputs > 1, replaced};
    struct dataset *dataset = &run->workload.dataset;
    bool ok = dataset_read(dataset, plan->workload.dataset, &settings, err);
    if (ok && plan->workload.turns > 1 && !plan->workload.lengths.items->input.max &&
        dataset->turn_count == dataset->row_count)
        return fail(err,
                    "no row of %s has a second turn; use conversations, or add --input-tokens to "
                    "make turns of its text",
                    plan->workload.dataset);
    if (ok && plan->workload.shuffle)
        dataset_shuffle(dataset, (uint64_t)plan->workload.seed);
    if (ok && dataset->api &&
        (plan->server.api ? strcmp(plan->server.api, dataset->api) != 0
                          : !strcmp(dataset->api, "embeddings")))
        return fail(err, "%s holds requests for the %s API; use --api %s", plan->workload.dataset,
                    dataset->api, dataset->api);
    return ok;
}

bool run_workload_open(struct run *run, struct error *err) {
    const struct plan *plan = run->plan;
    struct workload *workload = &run->workload;
    workload->settings = (struct workload_settings){
        plan->workload.repeat_word,
        !plan->workload.no_salt,
        (int32_t)plan->workload.shared_prefix_tokens,
        (int32_t)max_i64(plan->workload.prefix_groups, 1),
        (int32_t)max_i64(plan->workload.turns, 1),
        (int32_t)max_i64(plan->workload.inputs, 1),
        plan->workload.think_ns,
        plan_embeds(plan),
        plan->workload.template_on_top,
        plan->workload.longest_row.count ? plan->workload.longest_row.items->input.max : 0,
        plan->workload.longest_row.count ? plan->workload.longest_row.items->output.max : 0};
    prompts_init(&workload->prompts, plan->workload.salt);
    json_t *replaced = replaced_fields(plan);
    struct trace_settings trace = {plan->workload.trace_from_ns, plan->workload.trace_to_ns,
                                   (int32_t)plan->workload.block_tokens, plan->workload.trace_unit,
                                   replaced};
    bool ok = plan->workload.trace ? trace_read(&workload->trace, plan->workload.trace, &trace, err)
                                   : !plan->workload.dataset || read_dataset(run, replaced, err);
    json_decref(replaced);
    return ok;
}

/* Whether the traits of any row pass a test. */
static bool any_row(const struct dataset *dataset, const struct api_choices *choices,
                    bool (*test)(const struct api_choices *choices, unsigned traits)) {
    for (unsigned traits = 0; traits < 8 * sizeof dataset->trait_sets; traits++)
        if (dataset->trait_sets >> traits & 1 && test(choices, traits))
            return true;
    return false;
}

static bool asks_for_several(const struct api_choices *choices, unsigned traits) {
    return choices->asks_for_several || traits & ASKS_FOR_SEVERAL;
}

struct api_choices run_workload_choices(const struct run *run, const struct server *server) {
    const struct dataset *dataset = &run->workload.dataset;
    struct api_choices choices = server->template.choices;
    choices.asks_for_several |= any_row(dataset, &choices, asks_for_several);
    /* A batch file's bodies end where the model ends them. */
    if (dataset->row_count && dataset->rows->form == FORM_BODY &&
        !run->plan->workload.lengths.items->output.max)
        choices.fields &= ~(unsigned)FIELD_IGNORE_EOS;
    return choices;
}

static bool prepare_trace(struct run *run, struct error *err) {
    struct workload *workload = &run->workload;
    int32_t longest = trace_fit(&workload->trace, workload->context_tokens,
                                run->plan->workload.lengths.items->output.max);
    if (!longest)
        return fail(err,
                    "no row of the trace fits the server's context limit of %d; raise it, or lower "
                    "--output-tokens",
                    workload->context_tokens);
    return run_prepare(run, (struct range){MAX_LENGTH_TOKENS, longest}, err) ||
           (err->kind == ERROR_INPUT && !workload->context_tokens &&
            fail_within(
                err,
                "give the server's limit as --context-tokens, and longer rows will be left out"));
}

static bool prepare_prompts(struct run *run, struct error *err) {
    const struct plan *plan = run->plan;
    const struct lengths_list *pairs = &plan->workload.lengths;
    struct workload *workload = &run->workload;
    struct range input = pairs->items[0].input;
    for (const struct lengths *pair = pairs->items; pair < pairs->items + pairs->count; pair++) {
        int64_t turns = pair->input.max ? plan->workload.turns : 1;
        if (!run_check_context(
                run, turns * (pair->input.max + pair->output.max) + (turns - 1) * JOINT_TOKENS,
                err))
            return turns > 1 && fail_within(err, "by the last of %" PRId64 " turns", turns);
        input.min =
            (int32_t)min_i64(input.min, pair->input.min - plan->workload.shared_prefix_tokens);
        input.max = (int32_t)max_i64(input.max, pair->input.max);
    }
    input.min = plan->workload.template_on_top ? MAX_LENGTH_TOKENS : input.min;
    /* Prompts that keep their own length have none that the template could rule out. */
    if (!input.max || plan->workload.repeat_word)
        input = (struct range){
            MAX_LENGTH_TOKENS,
            (int32_t)min_i64(CALIBRATION_TOKENS,
                             workload->context_tokens ? workload->context_tokens / 2 : INT32_MAX)};
    if (!run_prepare(run, input, err))
        return false;
    struct token_counter counter = run_token_counter(run);
    progress_activity(&run->target.progress, "having the server count the data set's text");
    bool ok = !plan->workload.dataset ||
              workload_fit_dataset(workload, &counter, pairs->items, pairs->count, err);
    server_disconnect(&run->target.server);
    return ok;
}

bool run_workload_prepare(struct run *run, struct error *err) {
    const struct server *server = &run->target.server;
    const char *api = run->workload.dataset.api;
    run->workload.context_tokens = server->context_tokens;
    if (api && server->template.choices.api != api_named(api))
        return fail(err,
                    "%s holds requests for the %s API, but the URL names %s; leave its route out",
                    run->plan->workload.dataset, api, server->template.choices.api->name);
    if (run->workload.dataset.has_fields && server->template.choices.api == &apis[API_TRITON])
        return fail(err,
                    "the rows of %s have request fields of their own, which Triton's own API "
                    "cannot take yet; set them for all with --model and --extra-body",
                    run->plan->workload.dataset);
    if (!(run->plan->workload.trace ? prepare_trace : prepare_prompts)(run, err))
        return false;
    json_t *data = run_workload_data_to_json(run);
    struct buf text = {0};
    workload_text_add_data(data, &text);
    workload_text_add_ignored(data, &text);
    if (json_at(data, "time_unit") && !run->plan->workload.trace_unit)
        buf_add_text(&text, " --trace-unit sets another unit.");
    if (text.len)
        console_say("%s", buf_text(&text));
    buf_fini(&text);
    json_decref(data);
    return true;
}

json_t *run_workload_data_to_json(const struct run *run) {
    const struct dataset *dataset = &run->workload.dataset;
    const struct trace *trace = &run->workload.trace;
    if (!trace->kind && !dataset->kind)
        return json_null();
    return OBJECT_OF(
        {"file",
         text_to_json(trace->kind ? run->plan->workload.trace : run->plan->workload.dataset)},
        {"kind", json_string(trace->kind ? trace->kind : dataset->kind)},
        {"rows", json_integer((json_int_t)(trace->row_count + dataset->row_count))},
        {"empty_rows", json_integer(trace->empty_rows + dataset->empty_rows)},
        {"rows_over_context", json_integer(trace->long_rows + dataset->long_rows)},
        {"read_whole", json_boolean(!dataset->is_cut)},
        {"ignored_fields", json_cleaned(trace->kind ? trace->ignored : dataset->ignored)},
        {"time_unit", trace->unit ? json_string(trace->unit) : NULL},
        {"span_s", trace->row_count
                       ? json_real(ns_to_s(trace_due_ns(trace, (int64_t)trace->row_count - 1)))
                       : NULL});
}

/* A path differs between machines, where the model does not. */
static json_t *model_to_json(const struct server *server) {
    const char *model = server->served_model ? server->served_model : server->unlisted_model;
    if (!model)
        return NULL;
    const char *slash = strchr("/.~", model[0]) ? strrchr(model, '/') : NULL;
    char *name = format_text("%s%s", slash && slash[1] ? slash + 1 : model,
                             server->served_model ? "" : " (unlisted)");
    json_t *json = comparable_text_to_json(name);
    free(name);
    return json;
}

static json_t *request_to_json(const struct run *run) {
    const struct api_template *template = &run->target.server.template;
    struct api_choices choices = run_workload_choices(run, &run->target.server);
    json_t *fields = json_masked(
        template->nested_fields ? template->nested_fields : template->fixed_fields, true);
    if (choices.fields & FIELD_IGNORE_EOS && !json_object_get(choices.extra_body, "ignore_eos") &&
        any_row(&run->workload.dataset, &choices, api_withholds_ignore_eos))
        json_object_set_new(fields, "ignore_eos", json_string("not with a schema or tools"));
    static const char *const elsewhere[] = {"model", "stream", "stream_options"};
    for (size_t i = 0; i < COUNT_OF(elsewhere); i++)
        json_object_del(fields, elsewhere[i]);
    return fields;
}

json_t *run_workload_fingerprint(const struct run *run) {
    const struct server *server = &run->target.server;
    const struct workload *workload = &run->workload;
    json_t *json = server->template.path
                       ? OBJECT_OF({"model", model_to_json(server)},
                                   {"api", json_string(server->template.choices.api->name)},
                                   {"request", request_to_json(run)})
                       : json_object();
    json_object_update_new(json, plan_fingerprint(run->plan));
    if (workload->dataset.kind || workload->trace.kind)
        json_object_set_new(
            json, "data",
            json_sprintf("%016" PRIx64, workload->dataset.digest + workload->trace.digest));
    if (workload_salts_within(workload))
        json_object_set_new(json, "salt", json_string("after what rows share"));
    int64_t left_out = workload->dataset.long_rows + workload->trace.long_rows;
    if (left_out)
        json_object_set_new(json, "rows_over_context", json_integer(left_out));
    return json;
}
