/* A record of real traffic: when each request came, how long it was, and what it shared. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"
#include "workload/options.h"

enum { MOONCAKE_BLOCK_TOKENS = 512, BAILIAN_BLOCK_TOKENS = 16 };

struct trace_row {
    int64_t at_ns; /* from the first row that is replayed */
    int32_t input_tokens, output_tokens;
    uint32_t first_block, block_count;
    int32_t images;     /* which count towards the input */
    bool is_lengthened; /* to make room for those */
    uint32_t number;    /* among the rows of the file, from 1 */
};

struct trace {
    const char *kind;       /* "mooncake", "bailian", "guidellm", "azure" or "burstgpt" */
    const char *unit;       /* of its times, or NULL for dates */
    json_t *ignored;        /* a list of the fields that are not used */
    struct trace_row *rows; /* in time order */
    uint64_t *blocks;       /* a hash of each id */
    size_t row_count, block_count;
    int32_t block_tokens;
    int64_t empty_rows, long_rows; /* that were left out */
    uint64_t digest;
};

/* Reads `options->trace`, whose format is recognised by its content. The keys of `replaced_fields`
 * are the fields of a row that the run sets itself. Call trace_fini whatever it returns. */
bool trace_read(struct trace *trace, const struct workload_options *options,
                const json_t *replaced_fields, struct error *err);
/* Leaves out the rows that are over a context limit. Returns the longest prompt that stays. */
int32_t trace_fit(struct trace *trace, int32_t context_tokens, int32_t fixed_output_tokens);
int64_t trace_lengthened_rows(const struct trace *trace);
/* When request `number` is due at its own speed. Past the end, the trace begins again. */
int64_t trace_due_ns(const struct trace *trace, int64_t number);
/* How many requests from `number` on are due within this time of it, up to `most`. */
int64_t trace_due_within(const struct trace *trace, int64_t number, int64_t span_ns, int64_t most);
void trace_fini(struct trace *trace);

/* For the readers. */

struct csv_row;
bool trace_is_header(const struct csv_row *row);
bool trace_read_csv(struct trace *trace, const struct workload_options *options, struct error *err);
bool trace_read_json(struct trace *trace, const struct workload_options *options,
                     const json_t *replaced_fields, struct error *err);
/* The row's blocks are those added since the row before. */
bool trace_add_row(struct trace *trace, int64_t at_ns, double input_tokens, double output_tokens,
                   size_t block_count, struct error *err);
