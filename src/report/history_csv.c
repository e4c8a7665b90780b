#include <math.h>

#include "base/json.h"
#include "base/text.h"
#include "report/csv_columns.h"
#include "report/history_formats.h"

struct metrics {
    const struct figure_column **items;
    size_t count;
};

static size_t index_of(const struct metrics *metrics, const struct figure_column *metric) {
    size_t index = 0;
    while (index < metrics->count && metrics->items[index] != metric)
        index++;
    return index;
}

static struct metrics metrics_of(const struct history *history) {
    struct metrics metrics = {0};
    for (size_t i = 0; i < history->series_count; i++)
        for (size_t j = 0; j < history->series[i].trend_count; j++)
            if (index_of(&metrics, history->series[i].trends[j].metric) == metrics.count)
                /* NOLINTNEXTLINE(bugprone-sizeof-expression) */
                APPEND(metrics.items, metrics.count) = history->series[i].trends[j].metric;
    return metrics;
}

/* The run's values from `first` on that are of one point. Returns their end. */
static size_t add_figures(const struct history_run *run, size_t first,
                          const struct metrics *metrics, struct buf *out) {
    size_t end = first;
    while (end < run->value_count && run->values[end].label == run->values[first].label)
        end++;
    for (size_t column = 0; column < metrics->count; column++) {
        double value = NAN;
        for (size_t i = first; i < end; i++)
            value = run->values[i].metric == metrics->items[column] ? run->values[i].value : value;
        csv_add_number(value, out);
    }
    return end;
}

void history_csv_write(const struct history *history, struct buf *out) {
    struct metrics metrics = metrics_of(history);
    struct csv_run_columns columns = {0};
    for (size_t i = 0; i < history->run_count; i++)
        csv_run_columns_take_keys(&columns, history->runs[i].result);
    buf_add_text(out, "run");
    csv_run_columns_add_headings(&columns, out);
    buf_add_text(out, ",series,simulated,model,case,label");
    for (size_t i = 0; i < metrics.count; i++)
        buf_printf(out, ",%s", metrics.items[i]->path);
    buf_add_text(out, "\n");
    for (size_t i = 0; i < history->run_count; i++) {
        const struct history_run *run = &history->runs[i];
        for (size_t first = 0; first < run->value_count;) {
            text_add_csv_cell(out, run->folder);
            csv_run_columns_add_cells(&columns, run->result, out);
            csv_add_number((double)run->series + 1, out);
            csv_add_text(json_is_true(json_at(run->result, "simulated")) ? "true" : "false", out);
            csv_add_text(json_text_at(run->result, "server.model"), out);
            csv_add_text(json_text_at(run->result, "case"), out);
            csv_add_text(run->values[first].label, out);
            first = add_figures(run, first, &metrics, out);
            buf_add_text(out, "\n");
        }
    }
    csv_run_columns_fini(&columns);
    free(metrics.items);
}
