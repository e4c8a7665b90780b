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
static double mean_of(const json_t *points, const json_t *label, const char *path) {
    double sum = 0, count = 0;
    for (size_t i = 0; i < json_array_size(points); i++) {
        if (json_equal(json_at(json_array_get(points, i), "label"), label)) {
            sum += json_number_at(json_array_get(points, i), path);
            count++;
        }
    }
    return sum / count;
}

static const char *mark_of(const json_t *points, const json_t *label) {
    struct findings findings = {0};
    for (size_t i = 0; i < json_array_size(points); i++)
        if (json_equal(json_at(json_array_get(points, i), "label"), label))
            findings_add_saved(&findings, json_array_get(points, i));
    const char *mark = findings_text_mark(&findings);
    findings_fini(&findings);
    return mark;
}

static void add_rows(struct table *table, const json_t *run) {
    const json_t *result = json_at(run, "result");
    const json_t *points = json_at(result, "points");
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i), *label = json_at(point, "label");
        if (json_at(result, "max_load") ? json_number_at(result, "max_load.point") != (double)i
                                        : json_number_at(point, "repeat") != 1)
            continue;
        table_cell(table, "%s", json_text_at(run, "name"));
        table_cell(table, "%s%s", json_string_value(label), mark_of(points, label));
        for (size_t column = 0; column < COUNT_OF(columns); column++)
            table_figure(table, mean_of(points, label, columns[column].path));
        table_end_row(table);
    }
}

void overview_write(const json_t *runs, enum text_style style, struct buf *out) {
    struct table table = {.style = style, .drops_unknown_columns = true};
    table_cell(&table, "run");
    table_cell(&table, "point");
    for (size_t column = 0; column < COUNT_OF(columns); column++)
        table_cell(&table, "%s", columns[column].heading);
    table_end_headings(&table);
    bool simulated = false;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        add_rows(&table, json_array_get(runs, i));
        simulated |= json_is_true(json_at(json_array_get(runs, i), "result.simulated"));
    }
    buf_add_text(out, out->len ? "\n" : "");
    char *title =
        format_text("%sSide by side: means of the repeats, or a search's highest load; times in ms",
                    simulated ? "SIMULATED: " : "");
    table_write_titled(&table, title, out);
    free(title);
}
