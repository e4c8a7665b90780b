/* Recordings put together from those of workers and machines, and taken apart into groups. */
#pragma once

#include "recording/records.h"

/* Adds the parts to `point`, and frees them. Their records' messages must be in `point` already. */
void recording_merge(struct point_recording *point, struct point_recording **parts, size_t count);

/* Calls `visit` with each group that has requests, in order, as a recording with the same window. A
 * request whose group is `count` or more is in none. */
void recording_visit_groups(const struct point_recording *point, size_t count,
                            size_t (*group_of)(void *context, const struct request_record *request),
                            void (*visit)(void *context, size_t group,
                                          const struct point_recording *part),
                            void *context);
/* One class of a mix as a point of its own, without what only the whole has: its meters, its
 * scrapes and its timeline. The caller frees it. */
struct point_recording *recording_of_class(const struct point_recording *point, size_t index);
