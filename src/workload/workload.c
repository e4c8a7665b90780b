#include "workload/workload.h"

#include <inttypes.h>
#include <math.h>

#include "base/json.h"
#include "base/memory.h"
#include "workload/script_files.h"
#include "workload/script_fit.h"

enum {
    SAMPLES = 8,
    SAMPLE_BYTES = 800,
    /* A text that the server refuses, as a content filter may, is to end only its own session. */
    MOST_FAILED_SESSION_SAMPLES = 3,
    MOST_ROWS_COUNTED = 500,
    USUAL_BYTES_PER_TOKEN = 4,
    CALIBRATION_TOKENS = 256,
    /* A session's longest prompt could take minutes to prefill. */
    SESSION_CALIBRATION_TOKENS = 2048,
};

/* An object whose keys are the fields of a row that the run sets itself. The caller releases it. */
static json_t *replaced_fields(const struct workload_options *options,
                               const struct workload_target *target) {
    json_t *replaced = json_pack("{s:n,s:n}", "stream", "stream_options");
    json_object_update(replaced, (json_t *)target->extra_body);
    if (target->model)
        json_object_set(replaced, "model", json_null());
    if (options->lengths.count && options->lengths.items->output.max)
        json_object_update_new(replaced,
                               json_pack("{s:n,s:n,s:n,s:n,s:n}", "max_output_tokens", "max_tokens",
                                         "max_completion_tokens", "max_new_tokens", "n_predict"));
    return replaced;
}

static bool open_dataset(struct workload *workload, struct row_apis row_apis,
                         const json_t *replaced, struct error *err) {
    const struct workload_options *options = workload->options;
    struct dataset *dataset = &workload->dataset;
    bool sets_input_length = options->lengths.items->input.max;
    struct dataset_settings settings = {.most_bytes = (size_t)options->dataset_mib << 20,
                                        .cuts_text = sets_input_length || options->inputs > 1,
                                        .replaced_fields = replaced,
                                        .sends_only_audio = workload->sends_only_audio,
                                        .apis = row_apis};
    return dataset_read(dataset, options->dataset, &settings, err);
}

static const char *scripts_path(const struct workload_options *options) {
    bool has_conversations =
        options->dataset && options->turns.max > 1 && !options->lengths.items->input.max;
    return has_conversations ? options->dataset : options->sessions;
}

/* A conversation keeps as many of its turns as it draws. */
static void cut_to_turns(struct scripts *scripts, const struct workload_options *options) {
    struct random random = random_keyed((uint64_t)options->seed, UINT64_MAX - 5);
    for (struct script *script = scripts->items; script < scripts->items + scripts->count; script++)
        script->step_count =
            (uint32_t)min_i64(script->step_count, range_draw(options->turns, &random));
}

static bool open_scripts(struct workload *workload, const json_t *replaced, struct error *err) {
    const struct workload_options *options = workload->options;
    struct scripts *scripts = &workload->scripts;
    struct script_settings settings = {.most_text_bytes = (size_t)options->dataset_mib << 20,
                                       .most_turns = options->sessions ? 0 : options->turns.max,
                                       .block_tokens = (int32_t)options->block_tokens,
                                       .replaced_fields = replaced,
                                       .follows_agentx = options->scenario == SCENARIO_AGENTX};
    static const char hint[] = "leave out --turns, or add --input-tokens to make turns of its text";
    if (!scripts_read(scripts, scripts_path(options), &settings, err))
        return false;
    if (!options->sessions && scripts->step_count == scripts->count)
        return fail(err, "no row of %s has a second turn; %s", options->dataset, hint);
    if (options->scenario && strcmp(scripts->kind, "weka") != 0)
        return fail(err,
                    "--scenario %s replays WEKA traces, and %s holds %s sessions; leave it out",
                    scenario_name(options->scenario), options->sessions, scripts->kind);
    if (!options->sessions)
        cut_to_turns(scripts, options);
    scripts_share_system_prompts(scripts);
    return true;
}

void workload_forget_sent_rows(struct workload *workload) {
    const struct dataset *dataset = &workload->dataset;
    free(workload->rows_sent);
    workload->unsent_item = 0;
    size_t numbers = dataset->row_count + (size_t)(dataset->empty_rows + dataset->long_rows) + 1;
    workload->rows_sent = dataset->has_media ? alloc_zeroed(numbers, sizeof(bool)) : NULL;
}

static bool open_media(struct workload *workload, struct error *err) {
    const struct workload_options *options = workload->options;
    struct range images = options->images;
    for (size_t i = 0; i < workload->trace.row_count; i++)
        images.max = (int32_t)max_i64(images.max, workload->trace.rows[i].images);
    if (options->trace && options->image_size.width && !images.max)
        return fail(err, "--image-size has no effect, since %s has no images; leave it out",
                    options->trace);
    if (!media_init(&workload->media, options, images, !workload->sends_only_audio, err))
        return false;
    workload_forget_sent_rows(workload);
    for (size_t i = 0; media_is_used(&workload->media) && i < workload->dataset.row_count; i++)
        if (workload->dataset.rows[i].form != FORM_TEXT || workload->dataset.has_media)
            return fail(err,
                        "synthetic media go only with plain prompts, and %s has messages or files "
                        "of its own; leave out --images, --image-size and --audio-length",
                        options->dataset);
    return true;
}

bool workload_sends(const struct workload *workload, enum part_kind kind) {
    for (size_t i = 0; i < workload->dataset.media.count; i++)
        if (workload->dataset.media.files[i].kind == kind)
            return true;
    return kind == PART_IMAGE ? workload->media.images.max > 0
                              : workload->media.audio_length.max_ns > 0;
}

int32_t workload_most_media_tokens(const struct workload *workload) {
    const struct media *media = &workload->media;
    return media_tokens(media, media->images.max, media->audio_length.max_ns);
}

int32_t workload_trace_text_tokens(const struct workload *workload, const struct trace_row *row) {
    if (!row->images)
        return row->input_tokens;
    return (int32_t)max_i64(row->input_tokens - media_tokens(&workload->media, row->images, 0),
                            prompts_shared_tokens(&workload->prompts) + 1);
}

bool workload_open(struct workload *workload, const struct workload_options *options,
                   const struct workload_target *target, struct error *err) {
    *workload = (struct workload){.options = options,
                                  .generates = target->generates,
                                  .sends_only_audio = target->sends_only_audio};
    prompts_init(&workload->prompts, options->salt);
    json_t *replaced = replaced_fields(options, target);
    bool ok = true;
    if (options->trace)
        ok = trace_read(&workload->trace, options, replaced, err);
    else if (scripts_path(options))
        ok = open_scripts(workload, replaced, err);
    else if (options->dataset)
        ok = open_dataset(workload, target->row_apis, replaced, err);
    json_decref(replaced);
    return ok && open_media(workload, err);
}

bool workload_fit_trace(struct workload *workload, struct range *input, struct error *err) {
    for (size_t i = 0; workload->media.images.max && i < workload->trace.row_count; i++) {
        struct trace_row *row = &workload->trace.rows[i];
        int32_t tokens = workload_trace_text_tokens(workload, row) +
                         media_tokens(&workload->media, row->images, 0);
        row->is_lengthened |= tokens > row->input_tokens;
        row->input_tokens = tokens;
    }
    int32_t longest = trace_fit(&workload->trace, workload->context_tokens,
                                workload->options->lengths.items->output.max);
    *input = (struct range){MAX_LENGTH_TOKENS, .max = longest};
    return longest ||
           fail(err,
                "no row of the trace fits the server's context limit of %d; raise it, or lower "
                "--output-tokens",
                workload->context_tokens);
}

/* Calibration fails if the chat template alone is longer than the range's minimum. Where no exact
 * length is promised, a minimum of MAX_LENGTH_TOKENS turns that check off. */
struct range workload_calibration_range(const struct workload *workload) {
    const struct workload_options *options = workload->options;
    struct range input = {MAX_LENGTH_TOKENS, .max = 0};
    for (size_t i = 0; i < options->lengths.count; i++) {
        struct range asked = options_first_turn(options, options->lengths.items[i].input);
        if (!options->template_on_top)
            input.min = (int32_t)min_i64(input.min, range_narrowest(asked).min -
                                                        options->shared_prefix_tokens);
        input.max = (int32_t)max_i64(input.max, asked.max);
    }
    if (options_have_sessions(options))
        input.max = (int32_t)min_i64(input.max, SESSION_CALIBRATION_TOKENS);
    if (input.max && !options->repeat_word)
        return input;
    int32_t half_context = workload->context_tokens ? workload->context_tokens / 2 : INT32_MAX;
    return (struct range){MAX_LENGTH_TOKENS,
                          .max = (int32_t)min_i64(workload->context_tokens && options->sessions
                                                      ? SESSION_CALIBRATION_TOKENS
                                                      : CALIBRATION_TOKENS,
                                                  half_context)};
}

int32_t workload_shared_tokens(const struct workload *workload) {
    return workload_inputs(workload) * prompts_shared_tokens(&workload->prompts);
}

struct session_sizes workload_session_sizes(const struct workload *workload) {
    const struct scripts *scripts = &workload->scripts;
    struct range turns = workload->options->turns;
    if (!scripts->count)
        return turns.max > 1 ? (struct session_sizes){(turns.min + turns.max) / 2.0, turns.max}
                             : (struct session_sizes){0, 1};
    struct session_sizes sizes = {0};
    for (size_t i = 0; i < scripts->count; i++) {
        sizes.mean += scripts->items[i].step_count;
        sizes.most = (int32_t)max_i64(sizes.most, scripts->items[i].step_count);
    }
    sizes.mean /= (double)scripts->count;
    return sizes;
}

int32_t workload_reply_tokens(const struct workload *workload, int32_t asked_tokens,
                              uint32_t reply_bytes) {
    if (asked_tokens)
        return asked_tokens;
    return reply_bytes ? (int32_t)ceil(reply_bytes / workload->bytes_per_token)
                       : DEFAULT_OUTPUT_TOKENS;
}

double workload_most_tokens(const struct workload *workload, size_t bytes) {
    const double margin = 1.25;
    return fmin((double)bytes, margin * (double)bytes / workload->least_bytes_per_token);
}

/* The row's first text. */
static struct span text_of(const struct dataset *dataset, const struct dataset_row *row) {
    if (row->salt_at == NO_SALT_PLACE)
        return span_of("");
    struct span text = span_after(dataset_text(dataset, row), row->salt_at);
    return (struct span){text.at, escaped_end(text, 0)};
}

static struct span recorded_text(const struct workload *workload, size_t index) {
    const struct scripts *scripts = &workload->scripts;
    return scripts->count ? scripts_text(scripts, scripts->messages[index].text)
                          : text_of(&workload->dataset, &workload->dataset.rows[index]);
}

static bool learn_density(struct workload *workload, struct text_counter *counter,
                          struct error *err) {
    size_t texts = workload->dataset.row_count + workload->scripts.message_count;
    size_t sample_bytes = workload->context_tokens && workload->context_tokens < SAMPLE_BYTES
                              ? (size_t)workload->context_tokens / 2
                              : SAMPLE_BYTES;
    size_t samples = counter->is_quick ? 8 * SAMPLES : SAMPLES;
    int failures_left = workload->scripts.count ? MOST_FAILED_SESSION_SAMPLES : 0;
    double bytes = 0, tokens = 0, least = USUAL_BYTES_PER_TOKEN;
    for (size_t i = 0; i < samples && i < texts; i++) {
        struct span text = recorded_text(workload, texts > samples ? i * texts / samples : i);
        int32_t count = 0;
        text.len = escaped_cut(text, sample_bytes);
        bool has_failed = text.len && !text_counter_count(counter, text, &count, err);
        if (has_failed && !failures_left--)
            return fail_within(err, "a prompt of the data set failed");
        if (has_failed || count <= 0)
            continue;
        bytes += (double)text.len;
        tokens += count;
        least = count >= 16 ? fmin(least, (double)text.len / count) : least;
    }
    workload->bytes_per_token = tokens > 0 ? bytes / tokens : USUAL_BYTES_PER_TOKEN;
    workload->least_bytes_per_token = fmin(least, workload->bytes_per_token);
    return true;
}

/* A token is at least a byte, so most rows plainly fit. The server counts the doubtful rows, up to
 * a limit. */
static bool row_fits(const struct workload *workload, const struct dataset_row *row,
                     int32_t output_tokens, struct text_counter *counter, int *counted) {
    const struct workload_options *options = workload->options;
    double reply = output_tokens, room = INFINITY;
    if (!output_tokens && workload->generates)
        reply = workload_output_tokens(workload, row);
    if (workload->context_tokens)
        room = workload->context_tokens - prompts_shared_tokens(&workload->prompts) -
               (double)options->shared_prefix_tokens - workload_most_media_tokens(workload) - reply;
    if (options->longest_row.count) {
        /* --longest-row is the prompt's limit, and then that of prompt and reply together. */
        const struct lengths *longest = options->longest_row.items;
        room = fmin(room, fmin(longest->input.max, longest->output.max - reply));
    }
    room -= workload_most_tokens(workload, dataset_details(&workload->dataset, row).tools_len);
    if (row->form != FORM_TEXT)
        return workload_most_tokens(workload, row->text_bytes) <= room;
    int32_t tokens = 0;
    if (row->len > room && row->len < 4 * workload->bytes_per_token * room && counter->is_quick &&
        (*counted)++ < MOST_ROWS_COUNTED)
        text_counter_count(counter, dataset_text(&workload->dataset, row), &tokens,
                           &(struct error){0});
    return (tokens > 0 ? tokens + 2 : workload_most_tokens(workload, row->len)) <= room;
}

static bool drop_long_rows(struct workload *workload, struct text_counter *counter,
                           int32_t output_tokens, struct error *err) {
    struct dataset *dataset = &workload->dataset;
    size_t kept = 0;
    int counted = 0;
    for (size_t i = 0; i < dataset->row_count; i++)
        if (row_fits(workload, &dataset->rows[i], output_tokens, counter, &counted))
            dataset->rows[kept++] = dataset->rows[i];
    dataset->long_rows = (int64_t)(dataset->row_count - kept);
    dataset->row_count = kept;
    if (!kept && workload->options->longest_row.count)
        return fail(
            err,
            "no row of the data set is within --longest-row and the context limit; raise them");
    return kept ||
           fail(err,
                "no prompt of the data set fits the server's context limit of %d with its reply; "
                "cut them with --input-tokens, lower --output-tokens, or raise the limit",
                workload->context_tokens);
}

static int32_t longest_reply(const struct workload_options *options) {
    int32_t longest = 0;
    for (size_t i = 0; i < options->lengths.count; i++)
        longest = (int32_t)max_i64(longest, options->lengths.items[i].output.max);
    return longest;
}

bool workload_fit_scripts(struct workload *workload, const struct token_counter *counter,
                          struct error *err) {
    struct text_counter text_counter = {0};
    return (!workload->scripts.message_count ||
            text_counter_init(&text_counter, counter, &workload->prompts, err)) &&
           learn_density(workload, &text_counter, err) &&
           scripts_fit(workload, longest_reply(workload->options), err);
}

bool workload_fit_dataset(struct workload *workload, const struct token_counter *counter,
                          struct error *err) {
    const struct workload_options *options = workload->options;
    const struct lengths *pairs = options->lengths.items;
    struct text_counter text_counter = {0};
    if (!workload->sends_only_audio &&
        (!text_counter_init(&text_counter, counter, &workload->prompts, err) ||
         !learn_density(workload, &text_counter, err)))
        return false;
    /* Only now, so that the samples, and with them the replies' lengths, are the same at any seed.
     */
    if (options->shuffle)
        dataset_shuffle(&workload->dataset, (uint64_t)options->seed);
    for (const struct lengths *pair = pairs; pair < pairs + options->lengths.count; pair++) {
        if (!pair->input.max || (pair > pairs && range_is_like(pair->input, pair[-1].input)))
            continue;
        struct fitted_corpus *fitted = &APPEND(workload->corpora, workload->corpus_count);
        fitted->input = pair->input;
        if (!corpus_init(&fitted->corpus, &workload->dataset, &text_counter,
                         workload->bytes_per_token,
                         range_mean(pair->input) - (int32_t)options->shared_prefix_tokens, err))
            return false;
    }
    if (pairs->input.max || workload->sends_only_audio)
        return true;
    if (!drop_long_rows(workload, &text_counter, longest_reply(options), err))
        return false;
    workload->openings = workload->generates ? openings_of(&workload->dataset) : NULL;
    return true;
}

/* Whether any row's salt goes further in than the row's start. */
static bool salts_within_rows(const struct workload *workload) {
    const struct dataset *dataset = &workload->dataset;
    for (size_t i = 0; workload->openings && !workload->options->no_salt && i < dataset->row_count;
         i++)
        if (workload->openings[i].shared_end > dataset->rows[i].salt_at)
            return true;
    return false;
}

void workload_add_fingerprint(const struct workload *workload, json_t *fingerprint) {
    if (workload->dataset.kind || workload->trace.kind || workload->scripts.kind)
        json_object_set_new(fingerprint, "data",
                            json_sprintf("%016" PRIx64, workload->dataset.digest +
                                                            workload->trace.digest +
                                                            workload->scripts.digest));
    if (salts_within_rows(workload))
        json_object_set_new(fingerprint, "salt", json_string("after what rows share"));
    int64_t left_out =
        workload->dataset.long_rows + workload->trace.long_rows + workload->scripts.long_sessions;
    if (left_out)
        json_object_set_new(fingerprint, "rows_over_context", json_integer(left_out));
}

static void add_ignored(const json_t *ignored, struct data_facts *facts) {
    for (size_t i = 0; i < json_array_size(ignored); i++)
        APPEND(facts->ignored_fields.items, facts->ignored_fields.count) =
            (char *)json_string_value(json_array_get(ignored, i));
}

static int64_t longest_pause_ns(const struct scripts *scripts, const struct step *step) {
    int64_t longest_ns = 0;
    for (uint32_t i = 0; i < step->wait_count; i++)
        longest_ns = max_i64(longest_ns, scripts->waits[step->first_wait + i].pause_ns);
    return longest_ns;
}

static struct data_facts facts_of_scripts(const struct workload *workload) {
    const struct scripts *scripts = &workload->scripts;
    const struct workload_options *options = workload->options;
    struct data_facts facts = {.file = scripts_path(options),
                               .kind = scripts->kind,
                               .rows = (int64_t)scripts->count,
                               .empty_rows = scripts->empty_sessions,
                               .rows_over_context = scripts->long_sessions,
                               .is_cut = scripts->is_cut,
                               .span_s = NAN};
    for (const struct script *script = scripts->items; script < scripts->items + scripts->count;
         script++) {
        facts.session_requests += script->step_count;
        for (uint32_t i = 0; i < script->step_count; i++)
            facts.cut_pauses +=
                longest_pause_ns(scripts, script_step(scripts, script, i)) > options->max_pause_ns;
    }
    add_ignored(scripts->ignored, &facts);
    return facts;
}

struct data_facts workload_facts(const struct workload *workload) {
    if (workload->scripts.kind)
        return facts_of_scripts(workload);
    const struct dataset *dataset = &workload->dataset;
    const struct trace *trace = &workload->trace;
    struct data_facts facts = {
        .file = trace->kind ? workload->options->trace : workload->options->dataset,
        .kind = trace->kind ? trace->kind : dataset->kind,
        .rows = (int64_t)(trace->row_count + dataset->row_count),
        .empty_rows = trace->empty_rows + dataset->empty_rows,
        .rows_over_context = trace->long_rows + dataset->long_rows,
        .lengthened_rows = trace_lengthened_rows(trace),
        .is_cut = dataset->is_cut,
        .time_unit = trace->unit,
        .span_s =
            trace->row_count ? ns_to_s(trace_due_ns(trace, (int64_t)trace->row_count - 1)) : NAN};
    add_ignored(trace->kind ? trace->ignored : dataset->ignored, &facts);
    for (size_t i = 0; i < json_array_size(dataset->models); i++)
        APPEND(facts.models.items, facts.models.count) =
            (char *)json_string_value(json_array_get(dataset->models, i));
    return facts;
}

void workload_fini(struct workload *workload) {
    for (size_t i = 0; i < workload->corpus_count; i++)
        corpus_fini(&workload->corpora[i].corpus);
    free(workload->corpora);
    free(workload->openings);
    free(workload->rows_sent);
    media_fini(&workload->media);
    dataset_fini(&workload->dataset);
    trace_fini(&workload->trace);
    scripts_fini(&workload->scripts);
}
