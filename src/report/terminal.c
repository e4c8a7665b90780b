#include "report/terminal.h"

#include "base/json.h"
#include "base/text.h"
#include "report/energy_text.h"
#include "report/phases_report.h"
#include "report/sweep_text.h"
#include "report/workload_text.h"

void terminal_add_server(struct buf *out, const json_t *server, bool simulated) {
    const char *engine = json_string_value(json_object_get(server, "engine"));
    const char *version = json_string_value(json_object_get(server, "version"));
    const char *model = json_string_value(json_object_get(server, "model"));
    buf_printf(out, "%s%s%s%.60s, %.200s, %s API", simulated ? "SIMULATED: " : "", engine,
               version ? " " : "", version ? version : "", model ? model : "no model name",
               json_string_value(json_object_get(server, "api")));
}

/* Returns how many there are. */
static size_t write_point_findings(const struct result *result, struct buf *out) {
    size_t count = 0;
    for (const struct summary *point = result->points; point < result->points + result->point_count;
         point++) {
        char where[128];
        snprintf(where, sizeof where, result_has_repeats(result) ? "%s #%d" : "%s",
                 point->spec.label, point->spec.repeat);
        write_findings(&point->findings, where, out);
        count += point->findings.count;
    }
    return count;
}

/* Returns how many findings it has of its own. */
static size_t write_phases(const struct result *result, struct buf *out) {
    struct phases phases;
    phases_init(&phases, result->points, result->point_count);
    phases_write(&phases, out);
    buf_add_text(out, "\n");
    write_findings(&phases.findings, NULL, out);
    size_t count = phases.findings.count;
    phases_fini(&phases);
    return count;
}

void terminal_write_result(const struct result *result, enum text_style style, struct buf *out) {
    struct buf heading = {0};
    if (json_text_at(result->about, "case"))
        buf_printf(&heading, "%s: ", json_text_at(result->about, "case"));
    terminal_add_server(&heading, result->server, result->simulated);
    const json_t *startup_s = json_object_get(result->server, "startup_s");
    if (json_is_number(startup_s))
        buf_printf(&heading, ", start-up %s",
                   text_duration(llround(json_number_value(startup_s) * 1e9)).text);
    write_paragraph(out, "", 2, buf_text(&heading));
    buf_fini(&heading);
    buf_add_text(out, "\n");
    size_t findings = 0;
    if (result->profiles_phases)
        findings = write_phases(result, out);
    else
        sweep_text_write(result, style, out);
    const struct energy *last = &result->points[result->point_count - 1].energies[GPUS];
    if (last->is_wanted && !last->device_count)
        write_paragraph(out, "No energy: ", 2, last->doubt);
    if (result->status != RUN_COMPLETE)
        buf_add_text(out, "The run is incomplete.\n");
    if (findings + write_point_findings(result, out) == 0)
        buf_add_text(out, "No findings.\n");
    workload_text_write_notes(result, style, out);
}
