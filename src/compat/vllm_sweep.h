/* An experiment's folder from `vllm bench sweep`. Each combination of settings has a folder, whose
 * summary.json lists its runs. */
#pragma once

#include "gate/result_set.h"

bool vllm_sweep_is(const char *folder);
/* Each combination becomes a case, named as its folder is. */
bool vllm_sweep_take(struct result_set *set, struct error *err);
