#include "report/workload_text.h"

#include "base/json.h"
#include "base/text.h"

void workload_text_add_data(const json_t *data, struct buf *out) {
    if (!json_is_object(data))
        return;
    double empty = json_number_at(data, "empty_rows"),
           over = json_number_at(data, "rows_over_context");
    buf_printf(out, "%s (%s) gave %.0f rows", json_text_or(data, "file", "?"),
               json_text_or(data, "kind", "?"), json_number_at(data, "rows"));
    if (empty > 0)
        buf_printf(out, "; %.0f with no prompt or no output were left out", empty);
    if (over > 0)
        buf_printf(out, "; %.0f over the context limit were left out", over);
    if (json_is_false(json_at(data, "read_whole")))
        buf_add_text(out, "; the rest was not read (--dataset-mib)");
    double span_s = json_number_at(data, "span_s");
    const char *unit = json_text_at(data, "time_unit");
    if (span_s >= 0 && span_s < 1e9)
        buf_printf(out, "; they span %s", text_duration(llround(span_s * 1e9)).text);
    if (unit)
        buf_printf(out, ", with times read as %s", strcmp(unit, "s") ? unit : "seconds");
    buf_add_text(out, ".");
}

void workload_text_add_ignored(const json_t *data, struct buf *out) {
    const json_t *ignored = json_at(data, "ignored_fields");
    for (size_t i = 0; i < json_array_size(ignored); i++)
        buf_printf(out, "%s%s%s", i ? ", " : " Fields that are not sent: ",
                   json_string_value(json_array_get(ignored, i)),
                   i + 1 == json_array_size(ignored) ? "." : "");
}

static void write_for_point(struct table *table, const char *by, const struct result *result,
                            const struct summary *point, struct buf *out) {
    char *title = format_text(result_has_repeats(result) ? "By %s, at %s #%d" : "By %s, at %s", by,
                              point->spec.label, point->spec.repeat);
    table_write_titled(table, title, out);
    free(title);
}

void workload_text_write_turns(const struct result *result, enum text_style style,
                               struct buf *out) {
    for (const struct summary *point = result->points; point < result->points + result->point_count;
         point++) {
        struct table table = {.style = style, .drops_unknown_columns = true};
        table_headings(&table, (const char *[]){"turn", "requests", "input tokens", "TTFT p50",
                                                "TTFT p99", "TPOT p50", "E2E p50",
                                                "cache allowed %", "achieved %", NULL});
        for (size_t i = 0; i < point->sharing.turn_count; i++) {
            const struct turn_figures *turn = &point->sharing.turns[i];
            table_count(&table, turn->turn);
            table_count(&table, (double)turn->e2e_ms.count);
            table_count(&table, turn->input_tokens.mean);
            table_figure(&table, turn->ttft_ms.p50);
            table_figure(&table, turn->ttft_ms.p99);
            table_figure(&table, turn->tpot_ms.p50);
            table_figure(&table, turn->e2e_ms.p50);
            table_count(&table, 100 * turn->cache.allowed);
            table_count(&table, 100 * turn->cache.achieved);
            table_end_row(&table);
        }
        write_for_point(&table, "turn", result, point, out);
    }
}

void workload_text_write_replicas(const struct result *result, enum text_style style,
                                  struct buf *out) {
    for (const struct summary *point = result->points; point < result->points + result->point_count;
         point++) {
        struct table table = {.style = style, .drops_unknown_columns = true};
        table_headings(&table, (const char *[]){"replica", "ok", "fail", "output tok/s", "TTFT p50",
                                                "TTFT p99", "TPOT p50", "E2E p50", NULL});
        for (size_t i = 0; i < point->replicas.count; i++) {
            const struct replica_figures *replica = &point->replicas.items[i];
            table_cell(&table, "%s", result_replica_url(result, replica->index));
            table_count(&table, (double)replica->ok);
            table_count(&table, (double)replica->failed);
            table_figure(&table, ratio(replica->work.output_tokens, replica->work.seconds));
            table_figure(&table, replica->ttft_ms.p50);
            table_figure(&table, replica->ttft_ms.p99);
            table_figure(&table, replica->tpot_ms.p50);
            table_figure(&table, replica->e2e_ms.p50);
            table_end_row(&table);
        }
        write_for_point(&table, "replica", result, point, out);
    }
}

void workload_text_write_notes(const struct result *result, enum text_style style,
                               struct buf *out) {
    struct buf text = {0};
    workload_text_add_data(json_at(result->about, "data"), &text);
    const struct summary *hungriest = result->points;
    for (size_t i = 0; i < result->point_count; i++)
        if (summary_cycled(&result->points[i]) &&
            (!summary_cycled(hungriest) ||
             result->points[i].prompts_used > hungriest->prompts_used))
            hungriest = &result->points[i];
    if (summary_cycled(hungriest))
        buf_printf(&text, " Its %lld prompts were cycled, since a point measured as many as %lld.",
                   (long long)hungriest->prompts_available, (long long)hungriest->prompts_used);
    if (text.len)
        write_text(out, style, buf_text(&text));
    text.len = 0;
    if (result_is_search(result)) {
        workload_text_add_max_load(result, &text);
        write_text(out, style, buf_text(&text));
    }
    buf_fini(&text);
}

void workload_text_add_slo(const struct slo *slo, struct buf *out) {
    const char *comma = "";
    for (enum slo_term term = 0; term < SLO_TERMS; term++) {
        if (slo->limits_ns[term]) {
            buf_printf(out, "%s%s %.10g ms", comma, slo_term_name(term),
                       ns_to_ms(slo->limits_ns[term]));
            comma = ", ";
        }
    }
}

static void add_reason(const struct max_load *max, struct buf *out) {
    const struct summary *failed = max->failed;
    if (max->limit == LIMIT_CLIENT) {
        buf_add_text(out, "llmdyno itself fell behind or ran out of sockets, so the client is the "
                          "limit and the server may take more: give it more cores, a higher ulimit "
                          "-n, or a machine of its own.");
    } else if (failed->ending == ENDING_SERVER_LOST) {
        buf_add_text(out, "the server died.");
    } else if (failed->ending == ENDING_REFUSED) {
        buf_add_text(out, "the server refused most requests.");
    } else if (max->limit == LIMIT_FAILURES) {
        buf_printf(out, "%lld of %lld requests failed.", (long long)failed->measured.failed,
                   (long long)failed->measured.sent);
    } else if (max->limit == LIMIT_OVERLOAD) {
        buf_add_text(out, "the server's backlog kept growing.");
    } else {
        enum slo_term worst = 0;
        for (enum slo_term term = 0; term < SLO_TERMS; term++)
            worst = failed->goodput.missed[term] > failed->goodput.missed[worst] ? term : worst;
        buf_printf(out, "only %.1f%% met it, and %s was missed most.",
                   goodput_percent(&failed->goodput), slo_term_name(worst));
    }
}

void workload_text_add_max_load(const struct result *result, struct buf *out) {
    struct max_load max = max_load_of(result->points, result->point_count, &result->search);
    const char *kind = result->search.is_rate ? "rate" : "concurrency";
    if (max.held)
        buf_printf(
            out, "The highest %s at which %.10g%% of requests met the SLO is %.10g%s%s.", kind,
            100 * result->search.attainment, max.held->spec.load,
            result->search.is_rate ? " a second" : "",
            max.next > 0
                ? (result->status == RUN_COMPLETE
                       ? " among the loads that were tried, which were chosen for another SLO"
                       : " so far")
            : max.is_confirmed ? ""
                               : " (not confirmed)");
    else
        buf_add_text(out, max.failed ? "Even the lowest load failed the SLO."
                                     : "No load has held so far.");
    int64_t fewest = max_load_fewest_requests(result->search.attainment);
    if (max.held && point_spec_is_random(&max.held->spec) && max.held->measured.sent < fewest)
        buf_printf(out,
                   " That rests on %lld requests, so luck may have raised it: use --requests %lld.",
                   (long long)max.held->measured.sent, (long long)fewest);
    if (max.failed) {
        buf_printf(out, " At %s %.10g, ", kind, max.failed->spec.load);
        add_reason(&max, out);
    } else if (max.held && max.next == 0) {
        buf_printf(out,
                   " That is the top of the search, so the server may take more: raise it with "
                   "--%s LOW,HIGH.",
                   kind);
    }
}
