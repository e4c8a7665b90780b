/* The checks on whether a point's figures can be trusted. A healthy point has no findings.
 * A message says what was seen, what it means and what to do. docs/findings.md has the rules. */
#pragma once

#include "analysis/summary.h"

void audit(struct summary *summary, const struct point_recording *point,
           const struct audit_limits *limits);

/* For the audit_*.c files. */
enum level { WARNING, INVALID };

__attribute__((format(printf, 4, 5))) void audit_add(struct summary *summary, const char *check,
                                                     enum level level, const char *format, ...);
/* Returns whether the client spoilt the point. */
bool audit_client(struct summary *summary, const struct point_recording *point);
void audit_tokens(struct summary *summary, const struct point_recording *point);
