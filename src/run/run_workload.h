/* A run's data set or trace: read before any launch, and fitted to the server once that is ready.
 */
#pragma once

#include "run/run.h"

bool run_workload_open(struct run *run, struct error *err);
/* Checks the plan's lengths against the server, and prepares the run for them. */
bool run_workload_prepare(struct run *run, struct error *err);
/* The "data" object of a result: null for synthetic prompts. */
json_t *run_workload_data_to_json(const struct run *run);
/* What two runs must share to be compared, as far as it is known yet. */
json_t *run_workload_fingerprint(const struct run *run);
/* What the server's template is made of, as the workload needs it. */
struct api_choices run_workload_choices(const struct run *run, const struct server *server);
