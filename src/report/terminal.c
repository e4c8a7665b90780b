#include "report/terminal.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "base/text.h"
#include "report/energy_text.h"

struct column {
    const char *name, *detail;
    double (*value)(const struct summary *point);
    bool is_count;
    bool optional; /* left out where every value is unknown */
};

static double input_tokens(const struct summary *p) { return p->figures[FIGURE_INPUT_TOKENS].mean; }
static double output_tokens(const struct summary *p) {
    return p->figures[FIGURE_OUTPUT_TOKENS].mean;
}
static double succeeded(const struct summary *p) { return (double)p->measured.ok; }
static double failures(const struct summary *p) { return (double)p->measured.failed; }
static double requests_per_s(const struct summary *p) {
    return ratio(p->work.requests, p->work.seconds);
}
static double ttft_p50(const struct summary *p) { return p->figures[FIGURE_TTFT].p50; }
static double ttft_p99(const struct summary *p) { return p->figures[FIGURE_TTFT].p99; }
static double tpot_p50(const struct summary *p) { return p->figures[FIGURE_TPOT].p50; }
static double tpot_p99(const struct summary *p) { return p->figures[FIGURE_TPOT].p99; }
static double itl_p99(const struct summary *p) { return p->itl_ms.p99; }
static double e2e_p50(const struct summary *p) { return p->figures[FIGURE_E2E].p50; }
static double e2e_p99(const struct summary *p) { return p->figures[FIGURE_E2E].p99; }

static const struct column columns[] = {
    {"input", "tokens", input_tokens, .is_count = true},
    {"output", "tokens", output_tokens, .is_count = true},
    {"", "ok", succeeded, .is_count = true},
    {"", "fail", failures, .is_count = true},
    {"", "req/s", requests_per_s, .optional = false},
    {"output", "tok/s", summary_output_tokens_per_s, .optional = false},
    {"TTFT", "p50", ttft_p50, .optional = true},
    {"TTFT", "p99", ttft_p99, .optional = true},
    {"TPOT", "p50", tpot_p50, .optional = true},
    {"TPOT", "p99", tpot_p99, .optional = true},
    {"ITL", "p99", itl_p99, .optional = true},
    {"E2E", "p50", e2e_p50, .optional = false},
    {"E2E", "p99", e2e_p99, .optional = false},
};

void terminal_add_server(struct buf *out, const json_t *server, bool simulated) {
    const char *engine = json_string_value(json_object_get(server, "engine"));
    const char *version = json_string_value(json_object_get(server, "version"));
    const char *model = json_string_value(json_object_get(server, "model"));
    buf_printf(out, "%s%s%s%.60s, %.200s, %s API", simulated ? "SIMULATED: " : "", engine,
               version ? " " : "", version ? version : "", model ? model : "no model name",
               json_string_value(json_object_get(server, "api")));
}

static bool has_repeats(const struct result *result) {
    return result->points[result->point_count - 1].spec.repeat > 1;
}

static bool is_shown(const struct result *result, const struct column *column) {
    for (size_t i = 0; column->optional && i < result->point_count; i++)
        if (!isnan(column->value(&result->points[i])))
            return true;
    return !column->optional;
}

static void add_load_heading(struct table *table, const struct result *result) {
    static const char *const load_names[] = {"streams", "batch", "rate"};
    table_cell(table, "%s", load_names[result->points[0].spec.kind]);
}

static void add_load(struct table *table, const struct result *result,
                     const struct summary *point) {
    char repeat[16] = "";
    if (has_repeats(result))
        snprintf(repeat, sizeof repeat, " #%d", point->spec.repeat);
    const char *mark = summary_is_invalid(point) ? " !" : point->findings.count ? " *" : "";
    table_cell(table, "%.10g%s%s", point->spec.load, repeat, mark);
}

static void add_row(struct table *table, const struct result *result, const struct summary *point) {
    add_load(table, result, point);
    for (const struct column *column = columns; column < columns + COUNT_OF(columns); column++) {
        if (!is_shown(result, column))
            continue;
        (column->is_count ? table_count : table_figure)(table, column->value(point));
    }
    table_end_row(table);
}

static void write_table(const struct result *result, struct buf *out) {
    struct table table = {0};
    for (int line = 0; line < 2; line++) {
        if (line)
            add_load_heading(&table, result);
        else
            table_cell(&table, "%s", "");
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            if (is_shown(result, &columns[i]))
                table_cell(&table, "%s", line ? columns[i].detail : columns[i].name);
        table_end_row(&table);
    }
    for (size_t i = 0; i < result->point_count; i++)
        add_row(&table, result, &result->points[i]);
    table_write(&table, out);
}

/* The point with the most devices of the kind, or NULL if no point has any. */
static const struct energy *widest_energy(const struct result *result, enum device_kind kind) {
    const struct energy *widest = NULL;
    for (size_t i = 0; i < result->point_count; i++)
        if (result->points[i].energies[kind].device_count > (widest ? widest->device_count : 0))
            widest = &result->points[i].energies[kind];
    return widest;
}

static void write_energy(const struct result *result, enum device_kind kind, struct buf *out) {
    const struct energy *widest = widest_energy(result, kind), *startup = &result->startup[kind];
    if (!widest)
        return;
    buf_add_text(out, "\nEnergy of ");
    energy_text_add_subject(widest, out);
    if (!isnan(widest->idle_w))
        buf_printf(out, ", idle %s W", text_figure(widest->idle_w).text);
    if (energy_is_known(startup))
        buf_printf(out, ", start-up %s%s J", startup->doubt ? "about " : "",
                   text_figure(startup->joules).text);
    buf_add_text(out, "\n\n");
    struct table table = {0};
    add_load_heading(&table, result);
    energy_text_add_headings(&table);
    table_cell(&table, "J/out tok");
    table_cell(&table, "above idle");
    table_cell(&table, "J/request");
    if (kind == GPUS)
        table_cell(&table, "tok/s/GPU");
    table_end_row(&table);
    for (const struct summary *point = result->points; point < result->points + result->point_count;
         point++) {
        const struct energy *energy = &point->energies[kind];
        add_load(&table, result, point);
        energy_text_add_cells(&table, energy);
        table_figure(&table, ratio(energy->joules, point->work.output_tokens));
        table_figure(&table, ratio(energy_above_idle_j(energy), point->work.output_tokens));
        table_figure(&table, ratio(energy->joules, point->work.requests));
        if (kind == GPUS)
            table_figure(&table, summary_output_tokens_per_s(point) / point->gpu_count);
        table_end_row(&table);
    }
    table_write(&table, out);
}

static void write_cost(const struct result *result, struct buf *out) {
    struct table table = {0};
    bool priced = false;
    add_load_heading(&table, result);
    table_cell(&table, "output");
    table_cell(&table, "input and output");
    table_end_row(&table);
    for (const struct summary *point = result->points; point < result->points + result->point_count;
         point++) {
        priced |= !isnan(point->cost);
        add_load(&table, result, point);
        table_figure(&table, ratio(point->cost * 1e6, point->work.output_tokens));
        table_figure(
            &table, ratio(point->cost * 1e6, point->work.input_tokens + point->work.output_tokens));
        table_end_row(&table);
    }
    if (priced) {
        buf_add_text(out, "\nCost of a million tokens\n\n");
        table_write(&table, out);
    }
    buf_fini(&table.cells);
}

static void write_all_findings(const struct result *result, struct buf *out) {
    const struct energy *last = &result->points[result->point_count - 1].energies[GPUS];
    size_t count = 0;
    buf_add_text(out, "\n");
    if (last->is_wanted && !last->device_count)
        write_paragraph(out, "No energy: ", 2, last->doubt);
    for (const struct summary *point = result->points; point < result->points + result->point_count;
         point++) {
        char where[128];
        snprintf(where, sizeof where, has_repeats(result) ? "%s #%d" : "%s", point->spec.label,
                 point->spec.repeat);
        write_findings(&point->findings, where, out);
        count += point->findings.count;
    }
    if (!count)
        buf_add_text(out, "No findings.\n");
}

void terminal_write_result(const struct result *result, struct buf *out) {
    struct buf heading = {0};
    terminal_add_server(&heading, result->server, result->simulated);
    const json_t *startup_s = json_object_get(result->server, "startup_s");
    if (json_is_number(startup_s))
        buf_printf(&heading, ", start-up %s",
                   text_duration(llround(json_number_value(startup_s) * 1e9)).text);
    write_paragraph(out, "", 2, buf_text(&heading));
    buf_fini(&heading);
    buf_add_text(out, "\n");
    write_table(result, out);
    buf_printf(out, "\nLatencies in ms, %s window.%s\n",
               window_kind_name(result->points[0].spec.window),
               result->status == RUN_COMPLETE ? "" : " The run is incomplete.");
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++)
        write_energy(result, kind, out);
    write_cost(result, out);
    write_all_findings(result, out);
}
