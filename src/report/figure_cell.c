#include "report/figure_cell.h"

struct figure_cell figure_cell_of(const struct figure_column *column, double value) {
    const struct figure_spec *spec = column->spec;
    const char *detail =
        figure_is_distribution(spec) ? statistic_name(column->statistic) : spec->unit;
    return (struct figure_cell){.name = spec->heading[0] ? spec->heading[0] : spec->label,
                                .detail = spec->heading[1] ? spec->heading[1] : detail,
                                .value = spec->format == AS_PERCENT ? 100 * value : value,
                                .is_count = spec->format != AS_FIGURE};
}

void table_add_figure_cell(struct table *table, struct figure_cell cell) {
    if (cell.is_count)
        table_count(table, cell.value);
    else
        table_figure(table, cell.value);
}

void table_add_view_headings(struct table *table, enum figure_view view) {
    FOR_EACH_COLUMN (column, view) {
        struct figure_cell cell = figure_cell_of(column, NAN);
        table_cell(table, "%s%s%s", cell.name, *cell.name ? " " : "", cell.detail);
    }
}
