/* Megatron-LM's results.json and baseline_values.json. */
#pragma once

#include "gate/side.h"

bool megatron_file_is(const json_t *root);
bool megatron_file_take(struct side *side, const struct json_file *file, struct error *err);
/* A case of ours as its results.json, with the mean of any repeats. NULL unless it is of batches.
 */
json_t *megatron_results_of(const json_t *one_case, struct error *err);
/* The same case with Megatron's labels and workload fields, or NULL. */
json_t *megatron_view_of(const json_t *one_case, struct error *err);
