/* The parts of tune.json that --resume reads back. docs/tuning.md has the format. */
#pragma once

#include <jansson.h>

#include "analysis/tuning.h"

/* Within the tuning's folder. The caller frees it. */
char *trial_folder_name(size_t number);
/* {NAME: [VALUE, ...]} */
json_t *space_to_json(const struct space *space);
/* {NAME: VALUE} */
json_t *setting_values_to_json(const struct space *space, size_t setting);
/* Has "objective", "simulated" and "trials". */
json_t *tuning_to_json(const struct tuning *tuning);
/* Into a tuning that has its space. False if anything is damaged. */
bool tuning_from_json(struct tuning *tuning, const json_t *json);
