#include "report/overview.h"

#include "base/json.h"
#include "report/findings_text.h"

static const struct {
    const char *heading, *path;
} columns[] = {
    {"output tok/s", "output_tokens_per_s"},
    {"TTFT p50", "ttft_ms.p50"},
    {"TPOT p50", "tpot_ms.p50"},
    {"E2E p99", "e2e_ms.p99"},
    {"good req/s", "slo.good_requests_per_s"},
    {"J/token", "energy.joules_per_output_token"},
};

/* Over the repeats of a point; NaN if one lacks the figure. */
static double mean_of(const json_t *points, const char *label, const char *path) {
    double sum = 0, count = 0;
    for (size_t i = 0; i < json_array_size(points); i++) {
        if (json_is_text(json_at(json_array_get(points, i), "label"), label)) {
            sum += json_number_at(json_array_get(points, i), path);
            count++;
        }
    }
    return sum / count;
}

static const char *mark_of(const json_t *points, const char *label) {
    struct findings findings = {0};
    for (size_t i = 0; i < json_array_size(points); i++)
        if (json_is_text(json_at(json_array_get(points, i), "label"), label))
            findings_add_saved(&findings, json_array_get(points, i));
    const char *mark = findings_text_mark(&findings);
    findings_fini(&findings);
    return mark;
}

static bool has_row(const json_t *result, size_t index) {
    return json_at(result, "max_load")
               ? json_number_at(result, "max_load.point") == (double)index
               : json_number_at(json_array_get(json_at(result, "points"), index), "repeat") == 1;
}

/* By label, in the order in which they first come: the runs that have a row for it. */
static json_t *runs_by_label(const json_t *runs) {
    json_t *labels = json_object(), *run, *point;
    size_t index, place;
    json_array_foreach (runs, index, run) {
        json_array_foreach (json_at(run, "result.points"), place, point) {
            const char *label = json_text_at(point, "label");
            if (!has_row(json_at(run, "result"), place))
                continue;
            if (!json_object_get(labels, label))
                json_object_set_new(labels, label, json_array());
            json_array_append(json_object_get(labels, label), run);
        }
    }
    return labels;
}

static void add_row(struct table *table, const json_t *run, const char *label, bool names_run) {
    const json_t *points = json_at(run, "result.points");
    table_cell(table, "%s%s", label, mark_of(points, label));
    table_cell(table, "%s", names_run ? json_text_at(run, "name") : "-");
    for (size_t column = 0; column < COUNT_OF(columns); column++)
        table_figure(table, mean_of(points, label, columns[column].path));
    table_end_row(table);
}

static bool has_repeats(const json_t *result) {
    const json_t *points = json_at(result, "points");
    return !json_at(result, "max_load") &&
           json_number_at(json_array_get(points, json_array_size(points) - 1), "repeat") > 1;
}

void overview_write(const json_t *runs, enum text_style style, struct buf *out) {
    bool are_several = json_array_size(runs) > 1, simulated = false;
    if (!are_several && !has_repeats(json_at(json_array_get(runs, 0), "result")))
        return;
    struct table table = {.style = style, .drops_unknown_columns = true};
    table_cell(&table, "point");
    table_cell(&table, "run");
    for (size_t column = 0; column < COUNT_OF(columns); column++)
        table_cell(&table, "%s", columns[column].heading);
    table_end_headings(&table);
    json_t *labels = runs_by_label(runs), *having, *run;
    const char *label;
    size_t index;
    json_object_foreach (labels, label, having) {
        json_array_foreach (having, index, run) {
            add_row(&table, run, label, are_several);
            simulated |= json_is_true(json_at(run, "result.simulated"));
        }
    }
    json_decref(labels);
    char *title =
        format_text("%s%s; times in ms", simulated ? "SIMULATED: " : "",
                    are_several ? "Side by side: means of the repeats, or a search's highest load"
                                : "Means of the repeats");
    buf_add_text(out, out->len || !are_several ? "\n" : "");
    table_write_titled(&table, title, out);
    free(title);
}
