/* The parts of result.json that only some workloads have. */
#pragma once

#include "report/result.h"

/* "slo", "cache", "turns", "prompts", and a batch's "rounds" and "megatron". */
json_t *workload_figures_to_json(const struct summary *point);
json_t *max_load_to_json(const struct result *result);
json_t *slo_to_json(const struct slo *slo);
