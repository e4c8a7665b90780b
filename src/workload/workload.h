/* What a run sends: its source of prompts, what they share, and what they cost in tokens. */
#pragma once

#include "base/clock.h"
#include "recording/setup.h"
#include "workload/corpus.h"
#include "workload/media.h"
#include "workload/openings.h"
#include "workload/options.h"
#include "workload/script.h"
#include "workload/trace.h"

enum { DEFAULT_OUTPUT_TOKENS = 128 };
/* For estimates, before the server has shown its own. */
enum { TEMPLATE_TOKENS_PER_MESSAGE = 8 };

/* What the user's choice of server means for the workload. */
struct workload_target {
    bool generates;           /* false if replies hold no text, so that they have no length */
    const char *model;        /* replaces the model that a row names; may be NULL */
    const json_t *extra_body; /* its members replace a row's own; may be NULL */
    struct row_apis row_apis;
    bool sends_only_audio; /* a request is one file, which is not put in base64 */
};

struct fitted_corpus {
    struct range input;
    struct corpus corpus;
};

struct workload {
    const struct workload_options *options;
    struct prompts prompts;
    struct media media;
    bool *rows_sent;    /* to this server, by their numbers; NULL unless some have media */
    size_t unsent_item; /* with those, where the next point begins, so that its files are cold */
    struct dataset dataset;   /* has no rows if there is no data set */
    struct opening *openings; /* one per row of the data set, or NULL */
    struct trace trace;       /* has no rows if there is no trace */
    struct scripts scripts;   /* of the sessions in files; there may be none */
    int32_t context_tokens;   /* the server's limit; 0 until known. Set it before fitting. */
    bool generates, sends_only_audio;
    const char *context_setting; /* what raises that limit, for messages; or NULL */
    double bytes_per_token, least_bytes_per_token; /* of the recorded text */
    struct fitted_corpus *corpora;
    size_t corpus_count;
};

/* Reads and checks the data set or trace. `options` must outlive the workload. Call workload_fini
 * whatever it returns. */
bool workload_open(struct workload *workload, const struct workload_options *options,
                   const struct workload_target *target, struct error *err);
void workload_fini(struct workload *workload);

/* A command that lacks one of these flags leaves its option at 0, which means 1. */
static inline size_t workload_prefix_groups(const struct workload *workload) {
    return (size_t)max_i64(workload->options->prefix_groups, 1);
}

static inline int32_t workload_inputs(const struct workload *workload) {
    return (int32_t)max_i64(workload->options->inputs, 1);
}

/* Whether any request has a file of this kind that llmdyno puts in. */
bool workload_sends(const struct workload *workload, enum part_kind kind);
/* The most tokens that synthetic media add to a prompt. */
int32_t workload_most_media_tokens(const struct workload *workload);
/* For a server that has been launched afresh. */
void workload_forget_sent_rows(struct workload *workload);
/* The text of a trace's row: what its images leave of its length. */
int32_t workload_trace_text_tokens(const struct workload *workload, const struct trace_row *row);

/* Leaves out the rows that are over the context limit, and gives the lengths to calibrate for. */
bool workload_fit_trace(struct workload *workload, struct range *input, struct error *err);
/* Without a trace: the prompt lengths to calibrate for. */
struct range workload_calibration_range(const struct workload *workload);
/* Once the prompts are calibrated: learns what the data set's text costs, and leaves out the rows
 * that would not fit the context. */
bool workload_fit_dataset(struct workload *workload, const struct token_counter *counter,
                          struct error *err);

/* The same for sessions from files. */
bool workload_fit_scripts(struct workload *workload, const struct token_counter *counter,
                          struct error *err);

/* The requests in a session: 0 and 1 if there are no sessions. */
struct session_sizes {
    double mean;
    int32_t most;
};

struct session_sizes workload_session_sizes(const struct workload *workload);
/* A reply's length: the one that a file asks for, or else that of the reply that it has. */
int32_t workload_reply_tokens(const struct workload *workload, int32_t asked_tokens,
                              uint32_t reply_bytes);
static inline int32_t workload_output_tokens(const struct workload *workload,
                                             const struct dataset_row *row) {
    if (workload->sends_only_audio) /* a transcript is as long as the speech */
        return row->output_tokens ? row->output_tokens : -1;
    return workload_reply_tokens(workload, row->output_tokens, row->reply_bytes);
}

/* A likely upper bound on the tokens in this much of the data set's text. */
double workload_most_tokens(const struct workload *workload, size_t bytes);
/* How many leading tokens two unrelated requests can have in common. */
int32_t workload_shared_tokens(const struct workload *workload);

/* What is known of the data set or trace. Its texts are borrowed and not yet fit to show. The
 * caller finishes it with data_facts_fini. */
struct data_facts workload_facts(const struct workload *workload);
/* Adds what two runs must share to be compared, beyond their options. */
void workload_add_fingerprint(const struct workload *workload, json_t *fingerprint);
