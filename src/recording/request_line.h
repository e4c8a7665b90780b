/* A line of requests.jsonl: one request's record, with nothing rounded away. */
#pragma once

#include "base/buf.h"
#include "recording/records.h"

void request_line_write(struct buf *line, size_t point_index, const struct point_recording *point,
                        const struct request_record *request, int64_t origin_ns);
/* Its message goes into `point`. False if the line is not one. */
bool request_line_read(struct span line, int64_t origin_ns, struct point_recording *point,
                       size_t *point_index, struct request_record *request);
