/* telemetry.csv: a row a sample and device, each with its point and stage. */
#pragma once

#include "recording/devices.h"
#include "store/folder.h"
#include "store/stages.h"

/* Adds the devices' samples in time order, and frees the devices. */
bool telemetry_file_append(const struct folder *folder, struct devices devices,
                           const struct stage_marks *marks, struct error *err);
