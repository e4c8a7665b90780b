/* Fits a run's prompts to its server, once that is ready. */
#include <inttypes.h>

#include "base/console.h"
#include "base/json.h"
#include "report/workload_text.h"
#include "run/meters.h"
#include "server/metrics_discovery.h"
#include "server/probe.h"
#include "workload/tails.h"

static const char *context_setting(const struct server *server) {
    return server->engine->context_remedy ? server->engine->context_remedy : "limit";
}

bool run_check_context(const struct run *run, int64_t tokens, struct error *err) {
    const struct server *server = &run->target.server;
    return !server->context_tokens || tokens <= server->context_tokens ||
           fail(err,
                "a prompt and its reply come to %" PRId64
                " tokens, over the server's context limit of %d; lower %s--input-tokens or "
                "--output-tokens, or raise the server's %s",
                tokens, server->context_tokens,
                run->workload.options->turns.max > 1 ? "--turns, --first-turn-tokens, " : "",
                context_setting(server));
}

static struct token_counter token_counter_of(struct run *run) {
    return (struct token_counter){probe_count_prompt, probe_count_text, probe_count_turns,
                                  &run->target.server, probe_count_request};
}

bool run_prepare_lengths(struct run *run, struct range input, struct error *err) {
    struct server *server = &run->target.server;
    struct token_counter counter = token_counter_of(run);
    if (!meters_prepare(run, err))
        return false;
    stage_marks_add(&run->marks, clock_now_ns(), (int)run->report.result.point_count,
                    stage_name(STAGE_WARMUP));
    progress_activity(&run->target.progress, "learning how the server counts tokens");
    struct workload *workload = &run->workload;
    if (!workload->sends_only_audio &&
        (!prompts_calibrate(&workload->prompts, &counter, input, err) ||
         !media_calibrate(&workload->media, &workload->prompts, &counter, err)))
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
    /* Once their cost is known, images may put more rows over the limit. */
    if (run_prepare_lengths(run, input, err))
        return workload_fit_trace(&run->workload, &input, err);
    if (err->kind == ERROR_INPUT && !run->workload.context_tokens)
        fail_within(
            err, "give the server's limit as --context-tokens, and longer rows will be left out");
    return false;
}

static bool check_lengths(const struct run *run, struct lengths pair, struct error *err) {
    const struct workload_options *options = run->workload.options;
    int64_t turns = tails_turns(options, pair);
    int32_t media_tokens = workload_most_media_tokens(&run->workload);
    if (run->workload.sends_only_audio ||
        run_check_context(run, tails_least_context(options, pair) + media_tokens, err))
        return true;
    if (media_tokens)
        return fail_within(err, "with up to %d tokens of media", media_tokens);
    return turns > 1 && fail_within(err, "by the last of %" PRId64 " turns", turns);
}

/* A later turn's text pays for what the template adds to it. */
static bool prepare_turns(struct workload *workload, const struct token_counter *counter,
                          struct error *err) {
    const struct workload_options *options = workload->options;
    bool has_synthetic_turns = options->turns.max > 1 && !workload->scripts.count;
    for (size_t i = 1; i < workload->scripts.passage_count; i++) {
        const struct passage *passage = &workload->scripts.passages[i];
        has_synthetic_turns |=
            passage->kind == PASSAGE_BLOCKS && passage->opens_message && passage->parent;
    }
    if (has_synthetic_turns && !prompts_calibrate_turns(&workload->prompts, counter, err))
        return false;
    double overhead = workload->prompts.calibration.turn_overhead_tokens;
    for (size_t i = 0; i < options->lengths.count && !options->template_on_top; i++) {
        struct range input = range_narrowest(options->lengths.items[i].input);
        if (input.max && input.min < overhead + 1)
            return fail(err,
                        "the server adds %.0f tokens to every turn, so one cannot add %d; raise "
                        "--input-tokens to %.0f or more",
                        overhead, input.min, ceil(overhead) + 1);
    }
    return true;
}

static void announce_tail(const char *what, struct range asked, struct range sent) {
    const double least_share = 0.98;
    if (!sent.deviation || (asked.min == sent.min && asked.max == sent.max))
        return;
    double deviation = range_drawn_deviation(sent);
    (deviation < least_share * sent.deviation ? console_say : console_progress)(
        "to fit the server, %s of %d~%d are kept to %d-%d tokens, with the same mean and a "
        "deviation of %.0f",
        what, sent.mean, sent.deviation, sent.min, sent.max, deviation);
}

static void announce_tails(const struct workload_options *asked,
                           const struct workload_options *sent) {
    announce_tail("first prompts", asked->first_turn_tokens, sent->first_turn_tokens);
    for (size_t i = 0; i < asked->lengths.count; i++) {
        announce_tail("prompts", asked->lengths.items[i].input, sent->lengths.items[i].input);
        announce_tail("replies", asked->lengths.items[i].output, sent->lengths.items[i].output);
    }
}

static bool prepare_prompts(struct run *run, struct error *err) {
    const struct workload_options *options = run->workload.options;
    for (size_t i = 0; i < options->lengths.count; i++)
        if (!check_lengths(run, options->lengths.items[i], err))
            return false;
    tails_fit_context(&run->work, run->workload.context_tokens);
    if (!run_prepare_lengths(run, workload_calibration_range(&run->workload), err))
        return false;
    for (size_t i = 0; media_is_used(&run->workload.media) && i < options->lengths.count; i++)
        if (!check_lengths(run, options->lengths.items[i], err))
            return false;
    struct token_counter counter = token_counter_of(run);
    progress_activity(&run->target.progress, "having the server count the data set's text");
    bool ok = prepare_turns(&run->workload, &counter, err);
    tails_fit_template(&run->work, &run->workload.prompts.calibration);
    announce_tails(&run->plan->workload, options);
    ok = ok && (run->workload.scripts.count
                    ? workload_fit_scripts(&run->workload, &counter, err)
                    : !options->dataset || workload_fit_dataset(&run->workload, &counter, err));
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
        (data.ignored_fields.count || workload->trace.unit || data.session_requests
             ? console_say
             : console_progress)("%s", buf_text(&text));
    buf_fini(&text);
}

bool run_prepare(struct run *run, struct error *err) {
    const struct server *server = &run->target.server;
    struct workload *workload = &run->workload;
    workload->context_tokens = server->context_tokens;
    workload->context_setting = context_setting(server);
    bool ok = api_check_media(server->template.choices.api, workload, err) &&
              api_check_rows(server->template.choices.api, workload, err) &&
              (workload->options->trace ? prepare_trace(run, err) : prepare_prompts(run, err));
    if (ok)
        announce_data(workload);
    return ok;
}
