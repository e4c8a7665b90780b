#include "report/workload_text.h"

#include "base/text.h"

void data_text_add(const struct data_facts *data, struct buf *out) {
    if (!data->file)
        return;
    buf_printf(out, "%s (%s) gave %lld rows", data->file, data->kind ? data->kind : "?",
               (long long)data->rows);
    if (data->empty_rows > 0)
        buf_printf(out, "; %lld with no prompt or no output were left out",
                   (long long)data->empty_rows);
    if (data->rows_over_context > 0)
        buf_printf(out, "; %lld over the context limit were left out",
                   (long long)data->rows_over_context);
    if (data->is_cut)
        buf_add_text(out, "; the rest was not read (--dataset-mib)");
    if (data->span_s >= 0 && data->span_s < 1e9)
        buf_printf(out, "; they span %s", text_duration(llround(data->span_s * 1e9)).text);
    if (data->time_unit)
        buf_printf(out, ", with times read as %s",
                   strcmp(data->time_unit, "s") ? data->time_unit : "seconds");
    buf_add_text(out, ".");
}

void data_text_add_ignored(const struct data_facts *data, struct buf *out) {
    const struct text_list *ignored = &data->ignored_fields;
    for (size_t i = 0; i < ignored->count; i++)
        buf_printf(out, "%s%s", i ? ", " : " Fields that are not sent: ", ignored->items[i]);
    buf_add_text(out, ignored->count ? "." : "");
}

void workload_text_write_notes(const struct result *result, enum text_style style,
                               struct buf *out) {
    struct buf text = {0};
    data_text_add(&result->setup.data, &text);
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
        buf_printf(out, "%lld of %lld requests failed.", (long long)failed->whole.measured.failed,
                   (long long)failed->whole.measured.sent);
    } else if (max->limit == LIMIT_OVERLOAD) {
        buf_add_text(out, "the server's backlog kept growing.");
    } else {
        const int64_t *missed = failed->goodput.missed;
        const struct figure_column *worst = view_columns(IN_SLO);
        FOR_EACH_COLUMN (term, IN_SLO)
            if (missed[term->index] > missed[worst->index])
                worst = term;
        buf_printf(out, "only %.1f%% met it, and %s was missed most.",
                   goodput_percent(&failed->goodput), worst->spec->slo.name);
    }
}

void workload_text_add_max_load(const struct result *result, struct buf *out) {
    struct max_load max = max_load_of(result->points, result->point_count, &result->search);
    const char *kind = result->search.is_rate ? "rate" : "concurrency";
    const char *caveat = max.is_confirmed ? "" : " (not confirmed)";
    if (max.next > 0)
        caveat = result->status == RUN_COMPLETE
                     ? " among the loads that were tried, which were chosen for another SLO"
                     : " so far";
    if (max.held)
        buf_printf(out, "The highest %s at which %.10g%% of requests met the SLO is %.10g%s%s.",
                   kind, 100 * result->search.attainment, max.held->spec.load,
                   result->search.is_rate ? " a second" : "", caveat);
    else
        buf_add_text(out, max.failed ? "Even the lowest load failed the SLO."
                                     : "No load has held so far.");
    int64_t fewest = max_load_fewest_requests(result->search.attainment);
    if (max.held && point_spec_is_random(&max.held->spec) && max.held->whole.measured.sent < fewest)
        buf_printf(out,
                   " That rests on %lld requests, so luck may have raised it: use --requests %lld.",
                   (long long)max.held->whole.measured.sent, (long long)fewest);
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
