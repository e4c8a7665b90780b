#include "report/page.h"

#include "base/json.h"
#include "report/charts.h"

/* Made by cmake/EmbedPage.cmake. */
extern const char page_template[];

#define DATA_MARK "/*DATA*/"

enum { STEPS_A_PAGE = 6000, FEWEST_STEPS = 4 };

json_t *page_run_to_json(const struct result *result, const char *name) {
    return OBJECT_OF({"name", text_to_json(name)}, {"result", result_to_json(result)},
                     {"charts", result->charts ? json_incref(result->charts) : json_array()});
}

static json_t *thinned(const json_t *runs) {
    size_t points = 1, index, place;
    json_t *copies = json_array(), *run, *charts;
    json_array_foreach (runs, index, run)
        points += json_array_size(json_at(run, "charts"));
    json_array_foreach (runs, index, run) {
        json_t *copy = json_copy(run), *list = json_array();
        json_array_foreach (json_at(run, "charts"), place, charts)
            json_array_append_new(list,
                                  charts_thinned(charts, FEWEST_STEPS + STEPS_A_PAGE / points));
        json_object_set_new(copy, "charts", list);
        json_array_append_new(copies, copy);
    }
    return copies;
}

void page_write(const json_t *runs, struct buf *out) {
    const char *mark = strstr(page_template, DATA_MARK);
    struct buf data = {0};
    json_add_text(&data,
                  OBJECT_OF({"quantile_levels", charts_quantile_levels()}, {"runs", thinned(runs)}),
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
