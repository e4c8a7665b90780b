#include "report/page.h"

#include "base/json.h"
#include "report/charts.h"
#include "report/result_json.h"

/* Made by cmake/EmbedPage.cmake. */
extern const char page_template[];

#define DATA_MARK "/*DATA*/"

enum { STEPS_PER_PAGE = 6000, FEWEST_STEPS = 4 };

json_t *page_runs_to_json(struct reports reports) {
    size_t points = 1;
    for (size_t i = 0; i < reports.count; i++)
        points += reports.items[i].result.point_count;
    json_t *runs = json_array();
    for (const struct report *report = reports.items; report < reports.items + reports.count;
         report++) {
        json_t *charts = json_array();
        for (size_t i = 0; i < report->result.point_count; i++)
            json_array_append_new(charts, charts_thinned(json_array_get(report->charts, i),
                                                         FEWEST_STEPS + STEPS_PER_PAGE / points));
        json_array_append_new(runs,
                              OBJECT_OF({"name", text_to_json(report->name)},
                                        {"result", result_to_json(report)}, {"charts", charts}));
    }
    return runs;
}

void page_write(struct reports reports, struct buf *out) {
    const char *mark = strstr(page_template, DATA_MARK);
    struct buf data = {0};
    json_add_text(&data,
                  OBJECT_OF({"quantile_levels", charts_quantile_levels()},
                            {"runs", page_runs_to_json(reports)}),
                  JSON_COMPACT);
    buf_add(out, (struct span){page_template, (size_t)(mark - page_template)});
    /* JSON has a "<" only inside a string, and without one no text can end the script. */
    for (struct span rest = buf_span(&data), part; span_split(&rest, "<", &part);) {
        buf_add(out, part);
        buf_add_text(out, rest.at ? "\\u003c" : "");
    }
    buf_add_text(out, mark + strlen(DATA_MARK));
    buf_fini(&data);
}
