#include "report/table.h"

#include <assert.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

enum { MAX_CELL_BYTES = 60 };

void table_cell(struct table *table, const char *format, ...) {
    char text[256];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    assert(table->column < TABLE_MAX_COLUMNS);
    table->has_value[table->column] |= strcmp(text, "-") != 0;
    size_t start = table->cells.len, *width = &table->widths[table->column++];
    text_add_clean(&table->cells, span_of(text), MAX_CELL_BYTES);
    if (table->cells.len - start > *width)
        *width = table->cells.len - start;
    buf_add_text(&table->cells, "\t");
}

void table_figure(struct table *table, double value) {
    table_cell(table, "%s", text_figure(value).text);
}

void table_count(struct table *table, double value) {
    table_cell(table, isfinite(value) ? "%.0f" : "-", value);
}

void table_end_row(struct table *table) {
    buf_add_text(&table->cells, "\n");
    table->column = 0;
}

void table_end_headings(struct table *table) {
    table_end_row(table);
    memset(table->has_value, 0, sizeof table->has_value);
}

void table_headings(struct table *table, const char *const *headings) {
    for (; *headings; headings++)
        table_cell(table, "%s", *headings);
    table_end_headings(table);
}

bool table_has_values(const struct table *table) {
    return memchr(table->has_value + 1, true, sizeof table->has_value - 1);
}

static bool is_shown(const struct table *table, size_t column) {
    return !table->drops_unknown_columns || table->has_value[column];
}

static int gap_that_fits(const struct table *table) {
    size_t roomy = 0;
    for (size_t i = 0; i < TABLE_MAX_COLUMNS && table->widths[i]; i++)
        roomy += is_shown(table, i) ? table->widths[i] + (i ? 2 : 0) : 0;
    return roomy > TEXT_COLUMNS ? 1 : 2;
}

void table_write(struct table *table, struct buf *out) {
    int gap = gap_that_fits(table);
    for (struct span rows = buf_span(&table->cells), row;
         span_split(&rows, "\n", &row) && rows.at;) {
        size_t column = 0;
        for (struct span cell; span_split(&row, "\t", &cell) && row.at; column++) {
            int width = (int)table->widths[column];
            if (is_shown(table, column))
                buf_printf(out, "%*.*s", column ? width + gap : -width, (int)cell.len, cell.at);
        }
        while (out->len && out->at[out->len - 1] == ' ')
            out->len--;
        buf_add_text(out, "\n");
    }
    buf_fini(&table->cells);
}

void write_paragraph(struct buf *out, const char *lead, size_t indent, const char *text) {
    struct buf clean = {0};
    text_add_clean(&clean, span_of(text), SIZE_MAX);
    buf_add_text(out, lead);
    size_t column = strlen(lead);
    bool first = true;
    for (struct span rest = buf_span(&clean), word; span_split(&rest, " ", &word); first = false) {
        if (!first && column + 1 + word.len > TEXT_COLUMNS) {
            buf_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        } else if (!first) {
            buf_add_text(out, " ");
            column++;
        }
        buf_add(out, word);
        column += word.len;
    }
    buf_add_text(out, "\n");
    buf_fini(&clean);
}
