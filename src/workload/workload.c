#include "workload/workload.h"

#include <math.h>

#include "base/memory.h"

enum {
    SAMPLES = 8,
    SAMPLE_BYTES = 800,
    MOST_ROWS_COUNTED = 500,
    USUAL_BYTES_PER_TOKEN = 4,
};

int32_t workload_output_tokens(const struct workload *workload, const struct dataset_turn *turn) {
    return turn->output_tokens ? turn->output_tokens
           : turn->reply_bytes ? (int32_t)ceil(turn->reply_bytes / workload->bytes_per_token)
                               : DEFAULT_OUTPUT_TOKENS;
}

double workload_most_tokens(const struct workload *workload, size_t bytes) {
    const double margin = 1.25;
    return fmin((double)bytes, margin * (double)bytes / workload->least_bytes_per_token);
}

/* The turn's first text. */
static struct span text_of(const struct dataset *dataset, const struct dataset_turn *turn) {
    if (turn->salt_at == NO_SALT_PLACE)
        return span_of("");
    struct span text = span_after(dataset_text(dataset, turn), turn->salt_at);
    size_t end = 0;
    while (end < text.len && text.at[end] != '"')
        end += text.at[end] == '\\' ? 2 : 1;
    return (struct span){text.at, end};
}

static bool learn_density(struct workload *workload, struct text_counter *counter,
                          struct error *err) {
    const struct dataset *dataset = &workload->dataset;
    size_t sample_bytes = workload->context_tokens && workload->context_tokens < SAMPLE_BYTES
                              ? (size_t)workload->context_tokens / 2
                              : SAMPLE_BYTES;
    size_t samples = counter->is_quick ? 8 * SAMPLES : SAMPLES;
    double bytes = 0, tokens = 0, least = USUAL_BYTES_PER_TOKEN;
    for (size_t i = 0; i < samples && i < dataset->turn_count; i++) {
        size_t index = dataset->turn_count > samples ? i * dataset->turn_count / samples : i;
        struct span text = text_of(dataset, &dataset->turns[index]);
        int32_t count = 0;
        text.len = escaped_cut(text, sample_bytes);
        if (text.len && !text_counter_count(counter, text, &count, err))
            return fail_within(err, "a prompt of the data set failed");
        if (count <= 0)
            continue;
        bytes += (double)text.len;
        tokens += count;
        least = count >= 16 ? fmin(least, (double)text.len / count) : least;
    }
    workload->bytes_per_token = tokens > 0 ? bytes / tokens : USUAL_BYTES_PER_TOKEN;
    workload->least_bytes_per_token = fmin(least, workload->bytes_per_token);
    return true;
}

/* No token is under a byte, so most rows plainly fit. The server counts the first doubtful ones. */
static bool row_fits(const struct workload *workload, const struct dataset_row *row,
                     int32_t output_tokens, struct text_counter *counter, int *counted) {
    const struct dataset_turn *turn = &workload->dataset.turns[row->first_turn];
    const struct workload_settings *settings = &workload->settings;
    double reply = output_tokens      ? output_tokens
                   : settings->embeds ? 0
                                      : workload_output_tokens(workload, turn),
           room = INFINITY;
    if (workload->context_tokens)
        room = workload->context_tokens - prompts_shared_tokens(&workload->prompts) -
               settings->prefix_tokens - reply;
    if (settings->longest_row_tokens)
        room =
            fmin(room, fmin(settings->longest_prompt_tokens, settings->longest_row_tokens - reply));
    room -= workload_most_tokens(workload, dataset_details(&workload->dataset, turn).tools_len);
    if (row->form != FORM_TEXT)
        return workload_most_tokens(workload, turn->text_bytes) <= room;
    int32_t tokens = 0;
    if (turn->len > room && turn->len < 4 * workload->bytes_per_token * room && counter->is_quick &&
        (*counted)++ < MOST_ROWS_COUNTED)
        text_counter_count(counter, dataset_text(&workload->dataset, turn), &tokens,
                           &(struct error){0});
    return (tokens > 0 ? tokens + 2 : workload_most_tokens(workload, turn->len)) <= room;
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
    if (!kept && workload->settings.longest_row_tokens)
        return fail(
            err,
            "no row of the data set is within --longest-row and the context limit; raise them");
    return kept ||
           fail(err,
                "no prompt of the data set fits the server's context limit of %d with its reply; "
                "cut them with --input-tokens, lower --output-tokens, or raise the limit",
                workload->context_tokens);
}

bool workload_fit_dataset(struct workload *workload, const struct token_counter *counter,
                          const struct lengths *pairs, size_t pair_count, struct error *err) {
    struct text_counter text_counter;
    if (!text_counter_init(&text_counter, counter, &workload->prompts, err) ||
        !learn_density(workload, &text_counter, err))
        return false;
    int32_t longest_output = 0;
    for (const struct lengths *pair = pairs; pair < pairs + pair_count; pair++) {
        longest_output = pair->output.max > longest_output ? pair->output.max : longest_output;
        if (!pair->input.max ||
            (pair > pairs && !memcmp(&pair->input, &pair[-1].input, sizeof pair->input)))
            continue;
        struct fitted_corpus *fitted = &APPEND(workload->corpora, workload->corpus_count);
        fitted->input = pair->input;
        if (!corpus_init(
                &fitted->corpus, &workload->dataset, &text_counter, workload->bytes_per_token,
                (pair->input.min + pair->input.max) / 2 - workload->settings.prefix_tokens, err))
            return false;
    }
    if (pairs->input.max)
        return true;
    if (!drop_long_rows(workload, &text_counter, longest_output, err))
        return false;
    workload->openings = workload->settings.embeds ? NULL : openings_of(&workload->dataset);
    return true;
}

bool workload_salts_within(const struct workload *workload) {
    const struct dataset *dataset = &workload->dataset;
    for (size_t i = 0; workload->openings && workload->settings.salts && i < dataset->row_count;
         i++)
        if (workload->openings[i].shared_end > dataset->turns[dataset->rows[i].first_turn].salt_at)
            return true;
    return false;
}

void workload_fini(struct workload *workload) {
    for (size_t i = 0; i < workload->corpus_count; i++)
        corpus_fini(&workload->corpora[i].corpus);
    free(workload->corpora);
    free(workload->openings);
    dataset_fini(&workload->dataset);
    trace_fini(&workload->trace);
}
