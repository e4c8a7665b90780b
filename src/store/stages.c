#include "store/stages.h"

#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"

void stage_marks_add(struct stage_marks *marks, int64_t at_ns, int point, const char *stage) {
    at_ns -= at_ns % NS_PER_US; /* as the samples that it labels are */
    if (marks->count)
        at_ns = max_i64(at_ns, marks->items[marks->count - 1].at_ns);
    struct stage_mark mark = {at_ns, point, ""};
    snprintf(mark.stage, sizeof mark.stage, "%s", stage);
    APPEND(marks->items, marks->count) = mark;
}

void stage_marks_add_window(struct stage_marks *marks, int index,
                            const struct point_recording *point) {

    if (!point->window_start_ns)
        return;
    stage_marks_add(marks, point->window_start_ns, index, stage_name(STAGE_MEASURE));
    stage_marks_add(marks, point->window_end_ns, index, stage_name(STAGE_COOLDOWN));
}

void stage_marks_add_cells(const struct stage_marks *marks, const struct folder *folder,
                           int64_t at_ns, struct buf *row) {
    const struct stage_mark *mark = &marks->items[marks->count - 1];
    while (mark > marks->items && mark->at_ns > at_ns)
        mark--;
    text_add_decimal(row, folder_unix_ns(folder, at_ns) / NS_PER_US, 6);
    buf_add_text(row, ",");
    if (mark->point != NO_POINT)
        text_add_decimal(row, mark->point, 0);
    buf_add_text(row, ",");
    text_add_csv_cell(row, mark->stage);
}
