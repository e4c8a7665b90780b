#include "report/csv_export.h"

#include "base/json.h"
#include "base/text.h"

#define SPREAD(name) name ".mean", name ".p50", name ".p90", name ".p95", name ".p99", name ".max"

static const char *const run_paths[] = {"status", "simulated", "server.engine", "server.model"};
static const char *const point_paths[] = {"label",
                                          "repeat",
                                          "load.kind",
                                          "load.value",
                                          "window.kind",
                                          "window.duration_s",
                                          "requests.ok",
                                          "requests.failed",
                                          "input_tokens.mean",
                                          "output_tokens.mean",
                                          "requests_per_s",
                                          "input_tokens_per_s",
                                          "output_tokens_per_s",
                                          SPREAD("ttft_ms"),
                                          SPREAD("tpot_ms"),
                                          SPREAD("itl_ms"),
                                          SPREAD("e2e_ms"),
                                          "slo.attainment",
                                          "slo.good_requests_per_s",
                                          "slo.good_output_tokens_per_s",
                                          "cache.allowed_share",
                                          "cache.achieved_share",
                                          "energy.joules",
                                          "energy.mean_w",
                                          "energy.joules_per_output_token",
                                          "cost.per_million_output_tokens"};

static void add_cell(const json_t *value, struct buf *out) {
    buf_add_text(out, ",");
    if (json_is_string(value))
        text_add_csv_cell(out, json_string_value(value));
    else if (json_is_number(value))
        buf_printf(out, "%.10g", json_number_value(value));
    else if (json_is_boolean(value))
        buf_add_text(out, json_is_true(value) ? "true" : "false");
}

static void add_row(const json_t *run, const json_t *point, struct buf *out) {
    text_add_csv_cell(out, json_text_at(run, "name"));
    for (size_t i = 0; i < COUNT_OF(run_paths); i++)
        add_cell(json_at(json_at(run, "result"), run_paths[i]), out);
    for (size_t i = 0; i < COUNT_OF(point_paths); i++)
        add_cell(json_at(point, point_paths[i]), out);
    const json_t *findings = json_at(point, "findings");
    buf_add_text(out, ",");
    for (size_t i = 0; i < json_array_size(findings); i++)
        buf_printf(out, "%s%s:%s", i ? " " : "", json_text_at(json_array_get(findings, i), "level"),
                   json_text_at(json_array_get(findings, i), "check"));
    buf_add_text(out, "\n");
}

void csv_export_write(const json_t *runs, struct buf *out) {
    buf_add_text(out, "run");
    for (size_t i = 0; i < COUNT_OF(run_paths); i++)
        buf_printf(out, ",%s", run_paths[i]);
    for (size_t i = 0; i < COUNT_OF(point_paths); i++)
        buf_printf(out, ",%s", point_paths[i]);
    buf_add_text(out, ",findings\n");
    size_t index, place;
    json_t *run, *point;
    json_array_foreach (runs, index, run)
        json_array_foreach (json_at(run, "result.points"), place, point)
            add_row(run, point, out);
}
