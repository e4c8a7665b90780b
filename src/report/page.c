#include "report/page.h"

#include "base/json.h"
#include "report/charts.h"
#include "report/page_analysis.h"
#include "report/result_json.h"

/* Made by cmake/EmbedPage.cmake. */
extern const char page_template[];

enum { STEPS_PER_PAGE = 6000, FEWEST_STEPS = 4 };

static json_t *runs_to_json(struct reports reports) {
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

/* Copies the template from `rest` up to `mark`, and puts `json` in the mark's place. Releases
 * `json`, and returns what is left of the template. */
static const char *fill_in(const char *rest, const char *mark, json_t *json, struct buf *out) {
    const char *found = strstr(rest, mark);
    buf_add(out, (struct span){rest, (size_t)(found - rest)});
    struct buf text = {0};
    json_add_text(&text, json, JSON_COMPACT);
    /* JSON has a "<" only inside a string, and without one no text can end the script. */
    for (struct span left = buf_span(&text), part; span_split(&left, "<", &part);) {
        buf_add(out, part);
        buf_add_text(out, left.at ? "\\u003c" : "");
    }
    buf_fini(&text);
    return found + strlen(mark);
}

/* Releases both. */
static void write_with(json_t *data, json_t *analysis, struct buf *out) {
    const char *rest = fill_in(page_template, "/*DATA*/", data, out);
    buf_add_text(out, fill_in(rest, "/*ANALYSIS*/", analysis, out));
}

void page_write_alone(const char *command, json_t *outcome, struct buf *out) {
    write_with(OBJECT_OF({command, outcome}), OBJECT_OF({"figures", json_array()}), out);
}

void page_write(struct reports reports, struct buf *out) { page_write_ab(reports, NULL, out); }

void page_write_ab(struct reports reports, const json_t *outcome, struct buf *out) {
    json_t *data =
        OBJECT_OF({"quantile_levels", charts_quantile_levels()}, {"runs", runs_to_json(reports)},
                  {"ab", json_incref((json_t *)outcome)});
    /* The paired verdict of `llmdyno ab` takes the place of a ranking. */
    bool ranks = reports.count > 1 && !outcome;
    write_with(data, page_analysis_to_json(reports, ranks), out);
}
