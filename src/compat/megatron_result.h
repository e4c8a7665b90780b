/* Megatron-LM's results.json and baseline_values.json. */
#pragma once

#include "gate/result_set.h"

bool megatron_file_is(const json_t *root);
bool megatron_file_take(struct result_set *set, const struct json_file *file, struct error *err);
/* A case of ours as Megatron's results.json, with means of repeats. NULL unless it is batches. */
json_t *megatron_results_of(const json_t *one_case, struct error *err);
