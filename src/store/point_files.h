/* requests.jsonl and points.jsonl: a point's recording, with nothing rounded away. */
#pragma once

#include "store/folder.h"

bool point_files_append(const struct folder *folder, size_t index,
                        const struct point_recording *point, struct error *err);
