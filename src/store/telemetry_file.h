/* telemetry.csv: a row a sample and device, each with its point and stage. */
#pragma once

#include "recording/devices.h"
#include "recording/stages.h"
#include "store/folder.h"

/* Adds the samples before `until_ns` that are not saved yet, in time order. */
bool telemetry_file_append(const struct folder *folder, struct devices *devices,
                           const struct stage_marks *marks, int64_t until_ns, struct error *err);
