/* The "power" object of result.json, which names the devices of telemetry.csv. */
#pragma once

#include <jansson.h>

#include "recording/devices.h"

json_t *device_identity_to_json(struct device_name name);
/* It borrows from the object. */
struct device_name device_identity_from_json(const json_t *json);
/* `chosen_by` says how the charged GPUs were picked. */
json_t *devices_to_json(const struct devices *devices, const char *chosen_by);
