/* The result files of `vllm bench serve` and InferenceX. Appended results are repeats or points. */
#pragma once

#include "gate/side.h"

bool vllm_result_is(const json_t *root);
bool vllm_results_take(struct side *side, const struct json_file *file, struct error *err);
