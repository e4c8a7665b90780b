/* requests.jsonl and points.jsonl: a point's recording, with nothing rounded away. */
#pragma once

#include <jansson.h>

#include "recording/folder.h"

bool point_files_append(const struct folder *folder, size_t index,
                        const struct point_recording *point, struct error *err);
/* Its label, repeat, load and workload, as both points.jsonl and result.json give them. */
json_t *point_spec_to_json(const struct point_spec *spec);
