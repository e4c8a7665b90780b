#include "cli/dry_run.h"

#include <inttypes.h>

#include "base/json.h"
#include "base/text.h"
#include "experiment/gating.h"
#include "experiment/specs.h"
#include "experiment/sweep.h"
#include "report/mix_text.h"
#include "report/workload_text.h"

static void add_line(struct buf *out, const char *lead, struct buf *text) {
    if (text->len) {
        buf_add_text(out, lead);
        text_add_clean(out, buf_span(text), SIZE_MAX);
        buf_add_text(out, "\n");
    }
    text->len = 0;
}

static void add_points(const struct experiment *experiment, struct buf *text, struct buf *out) {
    const struct plan *plan = experiment->plan;

    struct point_specs specs = sweep_specs(experiment);
    for (size_t i = 0; i < specs.count && !plan->load.find_max; i++) {
        buf_add_text(text, specs.items[i].label);
        const struct rate_plan *rates = &specs.items[i].rate_plan;
        if (rates->count)
            buf_printf(text, ", %zu segment%s, %" PRId64 " arrivals in %s", rates->count,
                       rates->count > 1 ? "s" : "", rate_plan_arrivals_before(rates, rates->count),
                       text_duration(rate_plan_duration_ns(rates)).text);
        if (gating_match_spec(experiment, &specs.items[i]))
            buf_printf(text, ", %" PRId64 " requests in the first repeat",
                       specs.items[i].measure.requests);
        add_line(out, "  ", text);
    }
    free(specs.items);
    if (plan->load.find_max)
        buf_printf(
            text,
            "a search for the highest %s that meets the SLO, whose steps depend on what it finds",
            load_kind_name(plan->load.kind));
    else if (!plan_loads(plan)->count)
        buf_add_text(text, plan->gate.baseline ? "as far as the baseline went"
                                               : "until throughput stops growing");
    add_line(out, "  ", text);
    if (plan_is(plan, COMMAND_AB))
        return;
    buf_printf(text, sweep_repeats(experiment) ? "%zu" : "as many as the baseline has",
               sweep_repeats(experiment));
    buf_add_text(text, plan->launch.relaunch ? ", each with a fresh launch" : "");
    add_line(out, "repeats: ", text);
}

static void add_classes(const struct experiment *experiment, struct buf *text, struct buf *out) {
    struct point_spec spec = spec_for(experiment, (struct lengths){0}, 1, 1);
    for (size_t i = 0; i < spec.class_count; i++) {
        const struct plan *own = &experiment->plan->classes[i];
        buf_printf(text, "%s: ", own->class_name);
        mix_text_add_class(&experiment->result->setup, &spec, i, text);
        data_text_add_ignored(&experiment->result->setup.classes[i].data, text);
        if (own->server.model)
            buf_printf(text, " Model: %s.", own->server.model);
        buf_add_text(text, slo_is_set(&own->rules.slo) ? " SLO: " : "");
        slo_add_prose(&own->rules.slo, text);
        add_line(out, "class ", text);
    }
}

void dry_run_write(const struct experiment *experiment, struct buf *out) {
    const struct plan *plan = experiment->plan;
    struct buf text = {0};
    buf_add_text(out, out->len ? "\n" : "");
    buf_add_text(&text, plan->name ? plan->name : "");
    add_line(out, "run: ", &text);
    plan_add_launch_line(plan, &text);
    add_line(out, "launch: ", &text);
    const struct run_setup *setup = &experiment->result->setup;
    for (size_t i = 0; i < setup->urls.count; i++)
        buf_printf(&text, "%s%s", i ? "," : "", setup->urls.items[i]);
    add_line(out, "url: ", &text);
    data_text_add(&experiment->result->setup.data, &text);
    data_text_add_ignored(&experiment->result->setup.data, &text);
    add_line(out, "data: ", &text);
    add_classes(experiment, &text, out);
    buf_add_text(&text, plan->gate.baseline ? plan->gate.baseline : "");
    add_line(out, "baseline: ", &text);
    plan_add_adopted(plan, &text);
    add_line(out, plan->gate.baseline ? "as the baseline:" : "as it began:", &text);
    buf_add_text(out, "points:\n");
    add_points(experiment, &text, out);
    buf_fini(&text);
}
