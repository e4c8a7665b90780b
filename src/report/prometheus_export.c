#include "report/prometheus_export.h"

#include <ctype.h>

#include "analysis/views.h"
#include "base/json.h"
#include "base/text.h"

#define BOUNDS_HELP "The bounds of the figure's 95% interval."

/* A run, or a point or a part of one. */
struct subject {
    const struct report *report;
    const struct summary *point; /* NULL for a run */
    char *labels;                /* each begins with a comma */
};

struct page {
    struct buf *out;
    struct subject *subjects;
    size_t count;
    json_t *label_sets; /* how many subjects have asked for each */
    struct buf name;    /* of the family that is being written */
    const char *help;   /* that it still has to be given, or NULL */
};

#define FOR_EACH_SUBJECT(name, page, of_point)                \
    for (const struct subject *(name) = (page)->subjects;     \
         (name) < (page)->subjects + (page)->count; (name)++) \
        if (((name)->point != NULL) == (of_point))

/* Prometheus takes an empty label for none. Clean text has no line ending to escape. */
static void add_label(struct buf *labels, const char *name, const char *value) {
    struct buf clean = {0};
    text_add_clean(&clean, span_of(value ? value : ""), SIZE_MAX);
    if (clean.len)
        buf_printf(labels, ",%s=\"", name);
    for (size_t i = 0; i < clean.len; i++)
        buf_printf(labels, strchr("\\\"", clean.at[i]) ? "\\%c" : "%c", clean.at[i]);
    buf_add_text(labels, clean.len ? "\"" : "");
    buf_fini(&clean);
}

static void add_flag(struct buf *labels, const char *name, bool is_set) {
    add_label(labels, name, is_set ? "true" : NULL);
}

/* From 1: how often `seen` has now been shown this key. */
static json_int_t count_use(json_t *seen, const char *key) {
    json_int_t uses = json_integer_value(json_object_get(seen, key)) + 1;
    json_object_set_new_nocheck(seen, key, json_integer(uses));
    return uses;
}

/* Takes the labels over. One series that is there twice makes a collector refuse the whole page. */
static void add_subject(struct page *page, const struct report *report, const struct summary *point,
                        struct buf *labels) {
    json_int_t uses = count_use(page->label_sets, buf_text(labels));
    if (uses > 1)
        buf_printf(labels, ",copy=\"%lld\"", (long long)uses);
    APPEND(page->subjects, page->count) = (struct subject){report, point, buf_text(labels)};
}

/* A folder's name is new every night, so it is a label only where it must tell runs apart. */
static struct buf labels_of_run(const struct report *report, bool is_alone, const char *model) {
    const struct run_setup *setup = &report->result.setup;
    struct buf labels = {0};
    bool is_case = setup->case_name && !strcmp(setup->case_name, report->name);
    add_label(&labels, "run", is_alone || is_case ? NULL : report->name);
    add_label(&labels, "case", setup->case_name);
    add_label(&labels, "model", model);
    add_flag(&labels, "simulated", setup->server.simulated);
    return labels;
}

static void add_part(struct page *page, const struct report *report, bool is_alone,
                     const struct summary *point, const struct summary *part) {
    const struct run_setup *setup = &report->result.setup;
    const struct class_facts *own = setup_class_named(setup, part->spec.class_name);
    struct buf labels =
        labels_of_run(report, is_alone, own ? own->server.model : setup->server.model);
    add_label(&labels, "point", point->spec.label);
    buf_printf(&labels, ",repeat=\"%d\"", point->spec.repeat);
    add_label(&labels, "class", part->spec.class_name);
    if (part->spec.segment)
        buf_printf(&labels, ",segment=\"%d\"", part->spec.segment);
    /* So that such figures never continue a sound series. */
    add_flag(&labels, "profiled", findings_contain(&point->findings, CHECK_PROFILED));
    add_flag(&labels, "simulated_power",
             point->energies[GPUS].simulated && !setup->server.simulated);
    add_label(&labels, "ending",
              point->ending == ENDING_COMPLETE ? NULL : ending_name(point->ending));
    add_flag(&labels, "invalid", summary_is_invalid(point));
    add_subject(page, report, part, &labels);
}

static void add_point(struct page *page, const struct report *report, bool is_alone,
                      const struct summary *point) {
    for (size_t segment = 0; segment <= point->segment_count; segment++) {
        const struct summary *whole = segment ? &point->segments[segment - 1] : point;
        add_part(page, report, is_alone, point, whole);
        for (size_t i = 0; whole->classes && i < whole->spec.class_count; i++)
            add_part(page, report, is_alone, point, &whole->classes[i]);
    }
}

static void begin_family(struct page *page, const char *name, const char *help) {
    page->name.len = 0;
    buf_printf(&page->name, "llmdyno_%s", name);
    page->help = help;
}

/* What is unknown has no series. `labels` are further ones. */
static void add_sample(struct page *page, const struct subject *subject, const char *labels,
                       double value) {
    const char *name = buf_text(&page->name);
    if (!isfinite(value))
        return;
    if (page->help)
        buf_printf(page->out, "# HELP %s %s\n# TYPE %s gauge\n", name, page->help, name);
    page->help = NULL;
    char *all = format_text("%s%s", subject->labels, labels);
    buf_add_text(page->out, name);
    if (*all)
        buf_printf(page->out, "{%s}", all + 1);
    buf_printf(page->out, " %.13g\n", value);
    free(all);
}

static void add_own_labels(struct buf *labels, const json_t *given) {
    json_t *seen = json_object(), *value;
    const char *key;
    json_object_foreach ((json_t *)given, key, value) {
        struct buf name = {0};
        buf_add_text(&name, "label_");
        for (const char *at = key; *at; at++)
            buf_printf(&name, "%c", isascii(*at) && isalnum(*at) ? *at : '_');
        while (count_use(seen, buf_text(&name)) > 1)
            buf_add_text(&name, "_");
        add_label(labels, buf_text(&name), json_string_value(value));
        buf_fini(&name);
    }
    json_decref(seen);
}

static void add_runs(struct page *page) {
    begin_family(page, "run_info", "Always 1. Its labels name the server, and give each --label.");
    FOR_EACH_SUBJECT(run, page, false) {
        const struct server_facts *server = &run->report->result.setup.server;
        struct buf labels = {0};
        add_label(&labels, "engine", server->engine);
        add_label(&labels, "version", server->version);
        add_own_labels(&labels, json_at(run->report->description, "labels"));
        add_sample(page, run, buf_text(&labels), 1);
        buf_fini(&labels);
    }
    begin_family(page, "run_complete", "1 if the run came to its end, and otherwise 0.");
    FOR_EACH_SUBJECT(run, page, false)
    add_sample(page, run, "", run->report->result.status == RUN_COMPLETE);
    begin_family(page, "run_start_timestamp_seconds", "When the run began, in Unix time.");
    FOR_EACH_SUBJECT(run, page, false)
    add_sample(page, run, "", run->report->result.origin_unix_s);
}

static void add_bounds(struct page *page, const struct subject *subject, const char *labels,
                       struct interval interval, double factor) {
    char *low = format_text("%s,bound=\"low\"", labels),
         *high = format_text("%s,bound=\"high\"", labels);
    add_sample(page, subject, low, factor * interval.low);
    add_sample(page, subject, high, factor * interval.high);
    free(low);
    free(high);
}

static void add_searches(struct page *page, bool as_bounds) {
    begin_family(page, as_bounds ? "interval_max_load" : "max_load",
                 as_bounds
                     ? BOUNDS_HELP
                     : "The highest load that met the SLO: a concurrency, or a rate per second.");
    FOR_EACH_SUBJECT(run, page, false) {
        const struct result *result = &run->report->result;
        if (result->status != RUN_COMPLETE || !result_is_search(result))
            continue;
        struct max_load max = result_max_load(result);
        struct buf labels = {0};
        add_label(&labels, "kind", result->search.is_rate ? "rate" : "concurrency");
        add_flag(&labels, "invalid", result_is_invalid(result));
        if (as_bounds)
            add_bounds(page, run, buf_text(&labels), max.interval, 1);
        else
            add_sample(page, run, buf_text(&labels), max.value);
        buf_fini(&labels);
    }
}

static void add_findings(struct page *page, const struct subject *subject) {
    const struct findings *findings = &subject->point->findings;
    json_t *seen = json_object();
    for (const struct finding *one = findings->items; one < findings->items + findings->count;
         one++) {
        struct buf labels = {0};
        add_label(&labels, "check", one->name);
        add_label(&labels, "level", level_name(one->level));
        if (count_use(seen, buf_text(&labels)) == 1)
            add_sample(page, subject, buf_text(&labels), 1);
        buf_fini(&labels);
    }
    json_decref(seen);
}

static void add_judgements(struct page *page) {
    begin_family(page, "window_seconds", "The length of the point's window.");
    FOR_EACH_SUBJECT(one, page, true)
    add_sample(page, one, "", one->point->window_start_ns ? one->point->whole.work.seconds : NAN);
    begin_family(page, "slo_met", "1 if the point met the SLO, and 0 if it missed it.");
    FOR_EACH_SUBJECT(one, page, true) {
        if (!slo_is_set(&one->point->goodput.slo))
            continue;
        enum slo_verdict verdict =
            summary_verdict(one->point, one->report->result.rules.attainment);
        if (verdict != SLO_UNKNOWN)
            add_sample(page, one, "", verdict == SLO_MET);
    }
    begin_family(page, "finding", "1 for each check that the point breached.");
    FOR_EACH_SUBJECT(one, page, true)
    add_findings(page, one);
}

/* Turns a key of result.json into a name in base units. Returns the factor for its values. */
static double add_name(const struct figure_spec *spec, struct buf *name) {
    static const struct {
        const char *word, *name;
        bool follows_per;
        double factor;
    } units[] = {{"ms", "seconds", false, 1e-3}, {"s", "seconds", false, 1},
                 {"s", "second", true, 1},       {"hour", "second", true, 1.0 / 3600},
                 {"w", "watts", false, 1},       {"share", "ratio", false, 1}};
    double factor = 1;
    bool follows_per = false;
    for (struct span rest = span_of(spec->key), word; span_split(&rest, "._", &word);) {
        struct span shown = word;
        for (size_t i = 0; i < COUNT_OF(units); i++) {
            if (span_is(word, units[i].word) && follows_per == units[i].follows_per) {
                shown = span_of(units[i].name);
                factor *= units[i].factor;
            }
        }
        buf_printf(name, "%s%.*s", name->len ? "_" : "", (int)shown.len, shown.at);
        follows_per = span_is(word, "per");
    }
    if (spec->format == AS_PERCENT && !strstr(buf_text(name), "_ratio"))
        buf_add_text(name, "_ratio");
    return factor;
}

/* Adds the figure's values, or with `as_bounds` their intervals. */
static void add_values(struct page *page, enum figure figure, double factor, bool as_bounds) {
    bool is_distribution = figure_is_distribution(&figure_specs[figure]);
    FOR_EACH_SUBJECT(one, page, true) {
        for (enum statistic statistic = 0; statistic < (is_distribution ? STAT_COUNT : 1);
             statistic++) {
            double value = summary_statistic(one->point, figure, statistic);
            if (isnan(value) || !summary_supports(one->point, figure, statistic))
                continue;
            struct buf labels = {0};
            add_label(&labels, "stat", is_distribution ? statistic_name(statistic) : NULL);
            if (as_bounds)
                add_bounds(page, one, buf_text(&labels),
                           summary_interval(one->point, figure, statistic), factor);
            else
                add_sample(page, one, buf_text(&labels), factor * value);
            buf_fini(&labels);
        }
    }
}

static bool has_intervals(enum figure figure) {
    FOR_EACH_COLUMN (column, IN_INTERVALS)
        if (column->figure == figure)
            return true;
    return false;
}

static void add_figure(struct page *page, enum figure figure) {
    struct buf name = {0};
    double factor = add_name(&figure_specs[figure], &name);
    begin_family(page, buf_text(&name), figure_specs[figure].definition);
    add_values(page, figure, factor, false);
    char *bounds = format_text("interval_%s", buf_text(&name));
    begin_family(page, bounds, BOUNDS_HELP);
    if (has_intervals(figure))
        add_values(page, figure, factor, true);
    free(bounds);
    buf_fini(&name);
}

void prometheus_export_write(struct reports reports, struct buf *out) {
    struct page page = {out, .label_sets = json_object()};
    for (const struct report *report = reports.items; report < reports.items + reports.count;
         report++) {
        const struct result *result = &report->result;
        struct buf labels = labels_of_run(report, reports.count == 1, result->setup.server.model);
        add_subject(&page, report, NULL, &labels);
        for (size_t i = 0; i < result->point_count; i++)
            add_point(&page, report, reports.count == 1, &result->points[i]);
    }
    add_runs(&page);
    add_searches(&page, false);
    add_searches(&page, true);
    add_judgements(&page);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (!figure_specs[figure].gate.is_megatrons)
            add_figure(&page, figure);
    for (size_t i = 0; i < page.count; i++)
        free(page.subjects[i].labels);
    free(page.subjects);
    json_decref(page.label_sets);
    buf_fini(&page.name);
}
