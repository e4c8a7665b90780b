/* A line of requests.jsonl: one request's record, with nothing rounded away. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "recording/records.h"

/* Gives `take` all of the point's lines, a block at a time, until it fails. */
bool request_lines_write(const struct point_recording *point, size_t point_index, int64_t origin_ns,
                         bool (*take)(void *context, struct span lines, struct error *err),
                         void *context, struct error *err);
/* Its message goes into `point`. False if the line is not one. */
bool request_line_read(struct span line, int64_t origin_ns, struct point_recording *point,
                       size_t *point_index, struct request_record *request);
