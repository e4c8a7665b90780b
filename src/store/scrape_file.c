#include "store/scrape_file.h"

#include <math.h>

bool scrape_file_append(const struct folder *folder, const struct scrapes *scrapes,
                        const struct stage_marks *marks, struct error *err) {
    static const char name[] = SCRAPES_FILE;
    if (!scrapes->count)
        return true;
    struct buf rows = {0};
    if (!folder_has(folder, name)) {
        buf_add_text(&rows, STAGE_COLUMNS ",idle,went_back");
        for (enum metric metric = 0; metric < METRIC_KINDS; metric++)
            buf_printf(&rows, ",%s", metric_specs[metric].column);
        buf_add_text(&rows, "\n");
    }
    for (size_t i = 0; i < scrapes->count; i++) {
        const struct scrape *scrape = &scrapes->items[i];
        stage_marks_add_cells(marks, folder, scrape->at_ns, &rows);
        buf_printf(&rows, ",%d,%d",
                   (i == 0 && scrapes->has_before) ||
                       (i + 1 == scrapes->count && scrapes->has_after),
                   scrape->went_back);
        for (enum metric metric = 0; metric < METRIC_KINDS; metric++)
            buf_printf(&rows, isnan(scrape->values[metric]) ? "," : ",%.15g",
                       scrape->values[metric]);
        buf_add_text(&rows, "\n");
    }
    bool ok = folder_append(folder, name, buf_span(&rows), err);
    buf_fini(&rows);
    return ok;
}
