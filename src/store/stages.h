/* When each stage began, so that any sample can be given its point and stage. */
#pragma once

#include "base/buf.h"
#include "store/folder.h"

enum { NO_POINT = -1, MAX_STAGE_NAME_BYTES = 64 };

struct stage_mark {
    int64_t at_ns;
    int point;
    char stage[MAX_STAGE_NAME_BYTES + 1];
};

struct stage_marks {
    struct stage_mark *items; /* in time order */
    size_t count;
};

void stage_marks_add(struct stage_marks *marks, int64_t at_ns, int point, const char *stage);
/* Marks a point's window, and its cool-down after it. */
void stage_marks_add_window(struct stage_marks *marks, int index,
                            const struct point_recording *point);
#define STAGE_COLUMNS "timestamp,point,stage"
/* Appends those cells of a CSV row. There must be a mark. */
void stage_marks_add_cells(const struct stage_marks *marks, const struct folder *folder,
                           int64_t at_ns, struct buf *row);
