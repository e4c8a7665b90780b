#include "report/sweep_text.h"

#include "base/text.h"
#include "report/energy_text.h"
#include "report/findings_text.h"
#include "report/workload_text.h"

/* One cell of a row, with the two lines of its column's heading. */
struct cell {
    const char *name, *detail;
    double value;
    bool is_count;
};

/* Ends with a cell that has no name. */
struct row {
    struct cell cells[TABLE_MAX_COLUMNS - 1];
};

typedef struct row row_function(const struct summary *point);

#define FIGURE(name, detail, value) \
    { name, detail, value, false }
#define COUNT(name, detail, value) \
    { name, detail, (double)(value), true }

static struct row speed_row(const struct summary *point) {
    const struct stats *figures = point->figures;
    return (struct row){{
        COUNT("input", "tokens", figures[FIGURE_INPUT_TOKENS].mean),
        COUNT("output", "tokens", figures[FIGURE_OUTPUT_TOKENS].mean),
        COUNT("", "ok", point->measured.ok),
        COUNT("", "fail", point->measured.failed),
        FIGURE("", "req/s", ratio(point->work.requests, point->work.seconds)),
        FIGURE("input", "tok/s",
               point->spec.lengths.output.max || figures[FIGURE_OUTPUT_TOKENS].count
                   ? NAN
                   : ratio(point->work.input_tokens, point->work.seconds)),
        FIGURE("output", "tok/s", summary_output_tokens_per_s(point)),
        FIGURE("TTFT", "p50", figures[FIGURE_TTFT].p50),
        FIGURE("TTFT", "p99", figures[FIGURE_TTFT].p99),
        FIGURE("TPOT", "p50", figures[FIGURE_TPOT].p50),
        FIGURE("TPOT", "p99", figures[FIGURE_TPOT].p99),
        FIGURE("ITL", "p99", point->itl_ms.p99),
        FIGURE("E2E", "p50", figures[FIGURE_E2E].p50),
        FIGURE("E2E", "p99", figures[FIGURE_E2E].p99),
    }};
}

static struct row goodput_row(const struct summary *point) {
    const struct goodput *goodput = &point->goodput;
    const struct work *work = &goodput->work;
    struct row row = {{
        FIGURE("met", "%", goodput_percent(goodput)),
        FIGURE("good", "req/s", ratio(work->requests, work->seconds)),
        FIGURE("good", "tok/s", ratio(work->output_tokens, work->seconds)),
    }};
    for (enum slo_term term = 0; term < SLO_TERMS; term++)
        row.cells[3 + term] =
            (struct cell)COUNT("missed", slo_term_name(term),
                               goodput->slo.limits_ns[term] ? (double)goodput->missed[term] : NAN);
    return row;
}

static struct row cache_row(const struct summary *point) {
    const struct cache_shares *cache = &point->sharing.cache;
    return (struct row){{FIGURE("workload", "allows", 100 * cache->allowed),
                         FIGURE("server", "achieved", 100 * cache->achieved)}};
}

static struct row split_row(const struct summary *point) {
    return (struct row){{FIGURE("prefill", "tok/s", summary_prefill_tokens_per_s(point)),
                         FIGURE("decode", "tok/s", summary_decode_tokens_per_s(point))}};
}

static struct row server_row(const struct summary *point) {
    const struct server_side *side = &point->server_side;
    return (struct row){{
        FIGURE("queue", "ms", side->mean_ms[SERVER_QUEUE]),
        FIGURE("TTFT less", "prefill",
               isnan(side->mean_ms[SERVER_QUEUE]) ? server_side_before_prefill_ms(side) : NAN),
        FIGURE("prefill", "ms", side->mean_ms[SERVER_PREFILL]),
        FIGURE("decode", "ms", side->mean_ms[SERVER_DECODE]),
        FIGURE("E2E", "ms", side->mean_ms[SERVER_E2E]),
        FIGURE("unseen", "ms", side->wire.e2e_ms - side->mean_ms[SERVER_E2E]),
        COUNT("most", "running", side->running.max),
        COUNT("most", "waiting", side->waiting.max),
        COUNT("KV", "%", 100 * side->kv_use.max),
        COUNT("cached", "%", 100 * side->cache_hit_share),
        COUNT("pre-", "empted", side->preemptions > 0 ? side->preemptions : NAN),
        COUNT("drafts", "kept %", 100 * side->acceptance_rate),
    }};
}

static struct row energy_row_of(const struct summary *point, enum device_kind kind) {
    const struct energy *energy = &point->energies[kind];
    const struct work *work = &point->work;
    return (struct row){{
        FIGURE("", "joules", energy->joules),
        FIGURE("mean", "W", energy->joules / energy->seconds),
        FIGURE("peak", "W", energy->peak_w),
        COUNT("busy", "%", energy_busy_percent(energy)),
        COUNT("capped", "%", energy_capped_percent(energy)),
        FIGURE("J/output", "token", ratio(energy->joules, work->output_tokens)),
        FIGURE("above", "idle", ratio(energy_above_idle_j(energy), work->output_tokens)),
        FIGURE("J/total", "token", ratio(energy->joules, work->input_tokens + work->output_tokens)),
        FIGURE("J/", "request", ratio(energy->joules, work->requests)),
        FIGURE("tok/s", "a GPU",
               kind == GPUS && energy->device_count
                   ? summary_output_tokens_per_s(point) / point->gpu_count
                   : NAN),
    }};
}

static struct row gpu_row(const struct summary *point) { return energy_row_of(point, GPUS); }

static struct row cpu_row(const struct summary *point) { return energy_row_of(point, CPUS); }

static struct row cost_row(const struct summary *point) {
    const struct work *work = &point->work;
    return (struct row){{
        FIGURE("output", "only", ratio(point->cost * 1e6, work->output_tokens)),
        FIGURE("input and", "output",
               ratio(point->cost * 1e6, work->input_tokens + work->output_tokens)),
    }};
}

static void add_headings(struct table *table, const struct result *result, const struct row *row) {
    static const char *const load_names[] = {"streams", "batch", "rate", "speed"};
    for (int line = 0; line < 2; line++) {
        table_cell(table, "%s", line ? load_names[result->points[0].spec.kind] : "");
        for (const struct cell *cell = row->cells; cell->name; cell++)
            table_cell(table, "%s", line ? cell->detail : cell->name);
        table_end_headings(table);
    }
}

/* Writes nothing if the table would have no figures. */
static void write_table(const struct result *result, row_function *row_of, const char *title,
                        enum text_style style, struct buf *out) {
    struct table table = {.style = style, .drops_unknown_columns = true};
    for (const struct summary *point = result->points; point < result->points + result->point_count;
         point++) {
        struct row row = row_of(point);
        if (point == result->points)
            add_headings(&table, result, &row);
        const char *mark = findings_text_mark(&point->findings);
        if (result_has_repeats(result))
            table_cell(&table, "%.10g #%d%s", point->spec.load, point->spec.repeat, mark);
        else
            table_cell(&table, "%.10g%s", point->spec.load, mark);
        for (const struct cell *cell = row.cells; cell->name; cell++)
            (cell->is_count ? table_count : table_figure)(&table, cell->value);
        table_end_row(&table);
    }
    table_write_titled(&table, title, out);
}

static void write_energy(const struct result *result, enum device_kind kind, enum text_style style,
                         struct buf *out) {
    const struct energy *widest = &result->points[0].energies[kind],
                        *startup = &result->startup[kind];
    for (size_t i = 0; i < result->point_count; i++)
        if (result->points[i].energies[kind].device_count > widest->device_count)
            widest = &result->points[i].energies[kind];
    struct buf title = {0};
    buf_add_text(&title, "Energy of ");
    energy_text_add_subject(widest, &title);
    double least_w = NAN, most_w = NAN;
    for (size_t i = 0; i < result->point_count; i++) {
        const struct energy *energy = &result->points[i].energies[kind];
        least_w = fmin(least_w, energy->device_count ? energy->idle_w : NAN);
        most_w = fmax(most_w, energy->device_count ? energy->idle_w : NAN);
    }
    if (!isnan(least_w))
        buf_printf(&title, most_w > 1.01 * least_w ? ", idle %s to %s W" : ", idle %s W",
                   text_figure(least_w).text, text_figure(most_w).text);
    if (energy_is_known(startup))
        buf_printf(&title, ", start-up %s%s J", startup->doubt ? "about " : "",
                   text_figure(startup->joules).text);
    write_table(result, kind == GPUS ? gpu_row : cpu_row, buf_text(&title), style, out);
    buf_fini(&title);
}

void sweep_text_write(const struct result *result, enum text_style style, struct buf *out) {
    bool shares = false;
    for (size_t i = 0; i < result->point_count; i++)
        shares |= result->points[i].sharing.cache.allowed > 0;
    struct buf title = {0};
    buf_printf(&title, "Over a %s window, with latencies in ms%s",
               window_kind_name(result->points[0].spec.window),
               result_has_repeats(result) ? "; #2 is the second time at that load" : "");
    write_table(result, speed_row, buf_text(&title), style, out);
    title.len = 0;
    buf_add_text(&title, "Against the SLO of ");
    workload_text_add_slo(&result->points[0].goodput.slo, &title);
    if (slo_is_set(&result->points[0].goodput.slo))
        write_table(result, goodput_row, buf_text(&title), style, out);
    if (shares)
        write_table(result, cache_row, "Prefix cache hits, in % of the prompt tokens", style, out);
    workload_text_write_turns(result, style, out);
    workload_text_write_replicas(result, style, out);
    buf_fini(&title);
    write_table(result, split_row,
                "The speed of one request. Prefill is by TTFT, so with queueing; llmdyno phases "
                "leaves that out.",
                style, out);
    write_table(
        result, server_row,
        "The server's own figures: mean times in every stage, and levels sampled once a second",
        style, out);
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++)
        write_energy(result, kind, style, out);
    write_table(result, cost_row, "Cost of a million tokens", style, out);
}
