/* The "energy" object, the same wherever it appears. */
#pragma once

#include <jansson.h>

#include "analysis/energy.h"
#include "analysis/throughput.h"

/* null if the energy is unknown. `work` may be NULL. */
json_t *energy_to_json(const struct energy *energy, const struct work *work);
/* The members "energy", "energy_reason" and "cpu_energy", from an energy of each kind. */
json_t *energies_to_json(const struct energy *energies, const struct work *work);
