#include "report/formats.h"

#include "report/csv_export.h"
#include "report/gate_text.h"
#include "report/overview.h"
#include "report/page.h"
#include "report/prometheus_export.h"
#include "report/result_json.h"
#include "report/terminal.h"

static void write_prose(struct reports reports, enum text_style style, bool verbose,
                        struct buf *out) {
    for (size_t i = 0; i < reports.count; i++) {
        const struct report *report = &reports.items[i];
        buf_add_text(out, i ? "\n" : "");
        terminal_write_result(report, style, verbose, out);
        if (report->gate && report->gate->entries[ENTRY_ROW].count) {
            buf_add_text(out, "\n");
            gate_text_write(report->gate, style == STYLE_PLAIN ? "table" : "markdown", out);
        }
    }
    overview_write(reports, style, verbose, out);
}

static void write_plain(struct reports reports, struct buf *out) {
    write_prose(reports, STYLE_PLAIN, false, out);
}

static void write_markdown(struct reports reports, struct buf *out) {
    write_prose(reports, STYLE_MARKDOWN, false, out);
}

static void write_verbose_plain(struct reports reports, struct buf *out) {
    write_prose(reports, STYLE_PLAIN, true, out);
}

static void write_verbose_markdown(struct reports reports, struct buf *out) {
    write_prose(reports, STYLE_MARKDOWN, true, out);
}

static void write_json(struct reports reports, struct buf *out) {
    result_json_write(reports, reports.count > 1, out);
}

static const struct format formats[] = {
    {"table", write_plain, write_verbose_plain},
    {"markdown", write_markdown, write_verbose_markdown},
    {"json", write_json, write_json},
    {"csv", csv_export_write, csv_export_write},
    {"html", page_write, page_write},
    {"prometheus", prometheus_export_write, prometheus_export_write},
};

const struct format *format_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (!strcmp(formats[i].name, name))
            return &formats[i];
    return NULL;
}
