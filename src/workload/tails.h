/* Cuts the tails of log-normal lengths to what a server can take. */
#pragma once

#include "workload/options.h"
#include "workload/prompts.h"

/* A copy to cut. The caller frees its `lengths.items`. */
struct workload_options tails_copy_options(const struct workload_options *options);
/* The most turns of these lengths that one context holds. */
int64_t tails_turns(const struct workload_options *options, struct lengths pair);
/* The context that the longest conversation needs, however the tails are cut. */
int64_t tails_least_context(const struct workload_options *options, struct lengths pair);
/* All tails give up the same share of their reach. A context of 0 is unknown. */
void tails_fit_context(struct workload_options *options, int32_t context_tokens);
/* A prompt must hold its template, any shared prefix, and the words that set it apart. */
void tails_fit_template(struct workload_options *options, const struct calibration *costs);
