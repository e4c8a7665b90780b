/* What a run sends: its source of prompts, what they share, and what is known of their cost. */
#pragma once

#include "workload/corpus.h"
#include "workload/openings.h"
#include "workload/trace.h"

enum { DEFAULT_OUTPUT_TOKENS = 128 };

struct workload_settings {
    const char *repeat_word;
    bool salts;
    int32_t prefix_tokens, prefix_groups;
    int32_t turns, inputs;
    int64_t think_ns;
    bool embeds, template_on_top;
    int32_t longest_prompt_tokens, longest_row_tokens; /* 0 for no limit but the context */
};

struct fitted_corpus {
    struct range input;
    struct corpus corpus;
};

struct workload {
    struct workload_settings settings;
    struct prompts prompts;
    struct dataset dataset;   /* with no rows if there is none; the trace too */
    struct opening *openings; /* of its rows, or NULL */
    struct trace trace;
    int32_t context_tokens;                        /* 0 if it is not known */
    double bytes_per_token, least_bytes_per_token; /* of the data set */
    struct fitted_corpus *corpora;
    size_t corpus_count;
};

/* Once the prompts are calibrated: learns what a data set's text costs, and leaves out the rows
 * that would not fit with any of these lengths. */
bool workload_fit_dataset(struct workload *workload, const struct token_counter *counter,
                          const struct lengths *pairs, size_t pair_count, struct error *err);
/* A turn's reply length: its own, or that of the reply which the file has. */
int32_t workload_output_tokens(const struct workload *workload, const struct dataset_turn *turn);
/* No fewer than a text of this size is likely to have. */
double workload_most_tokens(const struct workload *workload, size_t bytes);
/* Whether any row's salt goes further in than its start. */
bool workload_salts_within(const struct workload *workload);
void workload_fini(struct workload *workload);
