/* Fits a run's prompts to its server, once that is ready. */
#include <inttypes.h>

#include "base/console.h"
#include "base/json.h"
#include "report/workload_text.h"
#include "run/meters.h"
#include "server/metrics_discovery.h"
#include "server/probe.h"

enum { TEMPLATE_TOKENS_PER_TURN = 8 };

bool run_check_context(const struct run *run, int64_t tokens, struct error *err) {
    const struct server *server = &run->target.server;
    const char *setting = server->engine->context_remedy;
    return !server->context_tokens || tokens <= server->context_tokens ||
           fail(err,
                "a prompt and its reply come to %" PRId64
                " tokens, over the server's context limit of %d; lower --input-tokens or "
                "--output-tokens, or raise the server's %s",
                tokens, server->context_tokens, setting ? setting : "limit");
}

static struct token_counter token_counter_of(struct run *run) {
    return (struct token_counter){probe_count_prompt, probe_count_text, &run->target.server};
}

bool run_prepare_lengths(struct run *run, struct range input, struct error *err) {
    struct server *server = &run->target.server;
    struct token_counter counter = token_counter_of(run);
    if (!meters_prepare(run, err))
        return false;
    stage_marks_add(&run->marks, clock_now_ns(), (int)run->report.result.point_count,
                    stage_name(STAGE_WARMUP));
    progress_activity(&run->target.progress, "learning how the server counts tokens");
    if (!prompts_calibrate(&run->workload.prompts, &counter, input, err))
        return false;
    server_disconnect(server);
    if (!run->cluster->rank)
        metrics_find(&run->scraper, &run->target);
    return true;
}

bool run_prompt_fits(struct run *run, int32_t tokens) {
    struct token_counter counter = token_counter_of(run);
    bool fits = prompts_try_length(&run->workload.prompts, &counter, tokens, &(struct error){0});
    server_disconnect(&run->target.server);
    return fits;
}

static bool prepare_trace(struct run *run, struct error *err) {
    struct range input;
    if (!workload_fit_trace(&run->workload, &input, err))
        return false;
    if (run_prepare_lengths(run, input, err))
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
    if (!run_prepare_lengths(run, workload_calibration_range(&run->workload), err))
        return false;
    struct token_counter counter = token_counter_of(run);
    progress_activity(&run->target.progress, "having the server count the data set's text");
    bool ok = !options->dataset || workload_fit_dataset(&run->workload, &counter, err);
    server_disconnect(&run->target.server);
    return ok;
}

static void announce_data(const struct workload *workload) {
    struct data_facts data = workload_facts(workload);
    struct buf text = {0};
    data_text_add(&data, &text);
    data_text_add_ignored(&data, &text);
    free(data.ignored_fields.items);
    if (workload->trace.unit && !workload->options->trace_unit)
        buf_add_text(&text, " --trace-unit sets another unit.");
    if (text.len)
        (data.ignored_fields.count || workload->trace.unit ? console_say : console_progress)(
            "%s", buf_text(&text));
    buf_fini(&text);
}

bool run_prepare(struct run *run, struct error *err) {
    const struct server *server = &run->target.server;
    struct workload *workload = &run->workload;
    workload->context_tokens = server->context_tokens;
    bool ok = api_check_rows(server->template.choices.api, workload, err) &&
              (workload->options->trace ? prepare_trace(run, err) : prepare_prompts(run, err));
    if (ok)
        announce_data(workload);
    return ok;
}
