/* A run of ours in the terms in which Megatron's baselines are judged. */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define BATCH_PREFIX "batch_"

/* The same case with Megatron's labels and workload fields. NULL unless it is of batches. */
json_t *megatron_view_of(const json_t *one_case, struct error *err);
