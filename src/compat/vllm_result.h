/* The result files of `vllm bench serve` and InferenceX. Appended results are repeats or points. */
#pragma once

#include "gate/result_set.h"

bool vllm_result_is(const json_t *root);
bool vllm_results_take(struct result_set *set, const struct json_file *file, struct error *err);
