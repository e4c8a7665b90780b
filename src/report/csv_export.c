#include "report/csv_export.h"

#include "base/text.h"
#include "report/csv_columns.h"

static bool has_interval(const struct figure_column *column) {
    FOR_EACH_COLUMN (other, IN_INTERVALS)
        if (other->figure == column->figure && other->statistic == column->statistic)
            return true;
    return false;
}

/* NULL if it is unknown. */
static const char *slo_met_text(const struct summary *point, double attainment) {
    static const char *const texts[] = {
        [SLO_MISSED] = "false", [SLO_MET] = "true", [SLO_UNKNOWN] = NULL};
    return slo_is_set(&point->goodput.slo) ? texts[summary_verdict(point, attainment)] : NULL;
}

/* Scripts read columns by position, so newer figures come after the findings. */
static const enum figure last_before_findings = FIGURE_OUTPUT_COST;

static void add_judgement(const struct report *report, const struct summary *point,
                          struct buf *out) {
    buf_add_text(out, ",");
    for (size_t i = 0; i < point->findings.count; i++) {
        const struct finding *finding = &point->findings.items[i];
        buf_printf(out, "%s%s:%s", i ? " " : "", level_name(finding->level), finding->name);
    }
    csv_add_text(ending_name(point->ending), out);
    csv_add_text(cap_name(point->cap), out);
    csv_add_text(slo_met_text(point, report->result.rules.attainment), out);
}

static void add_row(const struct report *report, const struct summary *point,
                    const struct csv_run_columns *columns, struct buf *out) {
    const struct server_facts *server = &report->result.setup.server;
    const struct class_facts *own =
        setup_class_named(&report->result.setup, point->spec.class_name);
    text_add_csv_cell(out, report->name);
    csv_add_text(run_status_name(report->result.status), out);
    csv_add_text(server->simulated ? "true" : "false", out);
    csv_add_text(server->engine, out);
    csv_add_text(own ? own->server.model : server->model, out);
    csv_add_text(point->spec.label, out);
    csv_add_number(point->spec.repeat, out);
    csv_add_text(load_kind_name(point->spec.kind), out);
    csv_add_number(point->spec.load, out);
    csv_add_text(window_kind_name(point->spec.window), out);
    csv_add_number(point->window_start_ns ? point->whole.work.seconds : NAN, out);
    FOR_EACH_COLUMN (column, IN_CSV) {
        csv_add_number(summary_statistic(point, column->figure, column->statistic), out);
        if (column->figure == last_before_findings)
            add_judgement(report, point, out);
    }
    FOR_EACH_COLUMN (column, IN_CSV) {
        if (!has_interval(column))
            continue;
        struct interval interval = summary_interval(point, column->figure, column->statistic);
        csv_add_number(interval.low, out);
        csv_add_number(interval.high, out);
    }
    csv_add_number((double)point->whole.measured.abandoned, out);
    csv_add_number(point->spec.segment ? (double)point->spec.segment : NAN, out);
    csv_add_number(recovery_time_s(&point->recovery), out);
    FOR_EACH_COLUMN (column, IN_CSV_END)
        csv_add_number(summary_statistic(point, column->figure, column->statistic), out);
    csv_add_text(*point->spec.class_name ? point->spec.class_name : NULL, out);
    csv_run_columns_add_cells(columns, report->description, out);
    buf_add_text(out, "\n");
    for (size_t i = 0; i < point->spec.class_count; i++)
        add_row(report, &point->classes[i], columns, out);
    for (size_t i = 0; i < point->segment_count; i++)
        add_row(report, &point->segments[i], columns, out);
}

void csv_export_write(struct reports reports, struct buf *out) {
    buf_add_text(out, "run,status,simulated,server.engine,server.model,label,repeat,load.kind,"
                      "load.value,window.kind,window.duration_s");
    FOR_EACH_COLUMN (column, IN_CSV)
        buf_printf(out, ",%s%s", column->path,
                   column->figure == last_before_findings ? ",findings,ending,cap,slo.met" : "");
    FOR_EACH_COLUMN (column, IN_CSV)
        if (has_interval(column))
            buf_printf(out, ",%s.low,%s.high", column->path, column->path);
    buf_add_text(out, ",requests.abandoned,segment,recovery.time_s");
    FOR_EACH_COLUMN (column, IN_CSV_END)
        buf_printf(out, ",%s", column->path);
    buf_add_text(out, ",class");
    struct csv_run_columns columns = {0};
    for (size_t run = 0; run < reports.count; run++)
        csv_run_columns_take_keys(&columns, reports.items[run].description);
    csv_run_columns_add_headings(&columns, out);
    buf_add_text(out, "\n");
    for (size_t run = 0; run < reports.count; run++)
        for (size_t i = 0; i < reports.items[run].result.point_count; i++)
            add_row(&reports.items[run], &reports.items[run].result.points[i], &columns, out);
    csv_run_columns_fini(&columns);
}
