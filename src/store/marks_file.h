/* How `llmdyno mark`, run by a monitored command, tells `llmdyno monitor` that a stage begins. */
#pragma once

#include "store/folder.h"
#include "store/stages.h"

#define MARKS_VARIABLE "LLMDYNO_MARKS"

/* Adds a line, with the Unix time, to the file that the variable names. */
bool marks_file_append(const char *stage, struct error *err);
/* Adds the whole lines from `*offset` on to `marks`, and moves the offset past them. */
void marks_file_read(const struct folder *folder, int64_t *offset, struct stage_marks *marks);
