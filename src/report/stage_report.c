#include "report/stage_report.h"

#include "base/json.h"
#include "report/energy_json.h"
#include "report/energy_text.h"
#include "report/findings_text.h"
#include "report/point_json.h"

static json_t *stage_to_json(const struct stage_energy *stage) {
    json_t *json = OBJECT_OF(
        {"stage", text_to_json(stage->name)}, {"start_unix_s", json_real(stage->start_unix_s)},
        {"end_unix_s", json_real(stage->start_unix_s + stage->energies[GPUS].seconds)});
    json_object_update_new(json, energies_to_json(stage->energies, NULL));
    json_object_set_new(json, "findings", findings_to_json(&stage->findings));
    return json;
}

json_t *stage_report_to_json(const struct stage_report *report) {
    json_t *stages = json_array();
    for (size_t i = 0; i < report->count; i++)
        json_array_append_new(stages, stage_to_json(&report->stages[i]));
    return OBJECT_OF({"stages", stages}, {"total", stage_to_json(&report->total)});
}

static void write_table(const struct stage_report *report, enum device_kind kind, struct buf *out) {
    struct table table = {0};
    buf_add_text(out, "Energy of ");
    energy_text_add_subject(&report->total.energies[kind], out);
    buf_add_text(out, "\n\n");
    table_cell(&table, "stage");
    energy_text_add_headings(&table);
    table_end_row(&table);
    for (size_t i = 0; i <= report->count; i++) {
        const struct stage_energy *stage = i < report->count ? &report->stages[i] : &report->total;
        table_cell(&table, "%s", stage->name);
        energy_text_add_cells(&table, &stage->energies[kind]);
        table_end_row(&table);
    }
    table_write(&table, out);
    buf_add_text(out, "\n");
}

void stage_report_write(const struct stage_report *report, struct buf *out) {
    const struct energy *totals = report->total.energies;
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++)
        if (totals[kind].device_count)
            write_table(report, kind, out);
    if (!totals[GPUS].device_count && !totals[CPUS].device_count)
        write_paragraph(out, "No energy: ", 2, totals[GPUS].doubt);
    for (size_t i = 0; i < report->count; i++)
        findings_text_write(&report->stages[i].findings, report->stages[i].name, STYLE_PLAIN, out);
}

static void stage_fini(struct stage_energy *stage) {
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++)
        energy_fini(&stage->energies[kind]);
    findings_fini(&stage->findings);
}

void stage_report_fini(struct stage_report *report) {
    for (size_t i = 0; i < report->count; i++)
        stage_fini(&report->stages[i]);
    stage_fini(&report->total);
    free(report->stages);
}
