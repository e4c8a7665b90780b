#include "report/overview.h"

#include "analysis/curve.h"
#include "report/figure_cell.h"
#include "report/findings_text.h"

/* The point that stands for `label` in the run, or NULL. A search shows only its highest load. */
static const struct summary *shown_point(const struct result *result, const char *label) {
    if (!result_is_search(result))
        return result_find(result, label);
    const struct summary *held = result->max_load.held;
    return held && !strcmp(held->spec.label, label) ? held : NULL;
}

static void add_row(struct table *table, const char *run_name, struct repeats repeats) {
    const struct findings *gravest = &repeats.points[0]->findings;
    for (size_t i = 0; i < repeats.count; i++)
        if (!gravest->count || summary_is_invalid(repeats.points[i]))
            gravest = &repeats.points[i]->findings;
    table_cell(table, "%s%s", repeats.points[0]->spec.label, findings_text_mark(gravest));
    table_cell(table, "%s", run_name);
    FOR_EACH_COLUMN (column, IN_OVERVIEW)
        table_add_figure_cell(table, figure_cell_of(column, repeats_mean(&repeats, column->figure,
                                                                         column->statistic)));
    table_end_row(table);
    free(repeats.points);
}

/* Adds each run's row for the label of `first`, unless an earlier run or repeat has led to that.
 * Returns whether any of those rows is simulated. */
static bool add_rows(struct table *table, struct reports reports, const struct summary *first) {
    bool has_begun = false, simulated = false;
    for (size_t i = 0; i < reports.count; i++) {
        const struct result *result = &reports.items[i].result;
        const struct summary *point = shown_point(result, first->spec.label);
        if (!point)
            continue;
        if (!has_begun && point != first)
            return false;
        has_begun = true;
        add_row(table, reports.count > 1 ? reports.items[i].name : "-", repeats_of(result, point));
        simulated |= result->setup.server.simulated;
    }
    return simulated;
}

void overview_write(struct reports reports, enum text_style style, struct buf *out) {
    bool are_several = reports.count > 1, simulated = false;
    bool has_means = reports.count && result_has_repeats(&reports.items->result) &&
                     !result_is_search(&reports.items->result);
    if (!are_several && !has_means)
        return;
    struct table table = {.style = style, .drops_unknown_columns = true};
    table_cell(&table, "point");
    table_cell(&table, "run");
    table_add_view_headings(&table, IN_OVERVIEW);
    table_end_headings(&table);
    for (size_t run = 0; run < reports.count; run++)
        for (size_t i = 0; i < reports.items[run].result.point_count; i++)
            simulated |= add_rows(&table, reports, &reports.items[run].result.points[i]);
    char *title =
        format_text("%s%s; times in ms", simulated ? "SIMULATED: " : "",
                    are_several ? "Side by side: means of the repeats, or a search's highest load"
                                : "Means of the repeats");
    buf_add_text(out, out->len || !are_several ? "\n" : "");
    table_write_titled(&table, title, out);
    free(title);
}
