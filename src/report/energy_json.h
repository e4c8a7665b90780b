/* The "energy" object, the same wherever it appears. */
#pragma once

#include <jansson.h>

#include "analysis/energy.h"
#include "analysis/throughput.h"

json_t *device_name_to_json(struct device_name name);
/* Borrows from `json`. */
struct device_name device_name_from_json(const json_t *json);
/* null if the energy is unknown. `work` may be NULL. */
json_t *energy_to_json(const struct energy *energy, const struct work *work);
/* The members "energy", "energy_reason" and "cpu_energy", from an energy of each kind. */
json_t *energies_to_json(const struct energy *energies, const struct work *work);
