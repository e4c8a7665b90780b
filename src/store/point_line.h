/* A line of points.jsonl: all of a point's recording but its requests and its scrapes. */
#pragma once

#include <jansson.h>

#include "recording/records.h"

json_t *point_line_write(size_t index, const struct point_recording *point, int64_t origin_ns);
/* Fills in a new recording. False if the line is damaged. */
bool point_line_read(const json_t *line, int64_t origin_ns, struct point_recording *point);
/* Its label, repeat, load and workload, as both points.jsonl and result.json give them. */
json_t *point_spec_to_json(const struct point_spec *spec);
/* Whether a point's line or summary says that the run stopped during it, so that a resume measures
 * it again. */
bool point_line_was_stopped(const json_t *line);
