#include "report/gate_text.h"

#include <math.h>
#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "gate/comparison.h"
#include "report/table.h"

enum { MOST_NAMED = 10 };

static struct short_text percent(double share) {
    struct short_text out = {"-"};
    if (isfinite(share))
        snprintf(out.text, sizeof out.text, fabs(share) < 1e4 ? "%+.1f%%" : "%+.0e%%", 100 * share);
    return out;
}

static struct short_text interval_of(const json_t *row) {
    const json_t *ends = json_at(row, "interval"), *high = json_array_get(ends, 1);
    struct short_text out = {"-"};
    if (high)
        snprintf(out.text, sizeof out.text, "%.12s to %.12s",
                 percent(json_number_value(json_array_get(ends, 0))).text,
                 json_is_number(high) ? percent(json_number_value(high)).text : "any");
    return out;
}

/* The caller frees it. */
static char *place_of(const json_t *row) {
    const char *name = json_text_at(row, "case");
    return format_text("%s%s%s", name ? name : "", name ? ": " : "",
                       json_text_or(row, "point", ""));
}

static bool is_same_place(const json_t *row, const json_t *other) {
    return json_equal(json_at(row, "case"), json_at(other, "case")) &&
           json_equal(json_at(row, "point"), json_at(other, "point"));
}

/* The place is left out if it is that of the row `before`. */
static void add_description(struct buf *out, const json_t *row, const json_t *before) {
    char *place = place_of(row);
    if (is_same_place(row, before))
        buf_add_text(out, ", ");
    else
        buf_printf(out, "%sat %s, ", before ? "; " : "", place);
    if (verdict_of(row) == VERDICT_MISSING)
        buf_add_text(out, "the run has no figures");
    else
        buf_printf(out, "%s %s%s", json_text_or(row, "metric", ""),
                   percent(json_number_at(row, "change")).text,
                   verdict_of(row) == VERDICT_TOO_FAST ? " (above the most gain allowed)" : "");
    free(place);
}

/* The caller frees it. */
static char *headline_of(const json_t *comparison) {
    enum verdict verdict = verdict_of(comparison);
    const json_t *rows = json_at(comparison, "rows");
    struct buf text = {0};
    if (verdict == VERDICT_PASS)
        buf_printf(&text, "PASS: none of %zu figures is worse than its tolerance",
                   json_array_size(rows));
    else
        buf_add_text(&text, verdict == VERDICT_INCONCLUSIVE ? "INCONCLUSIVE: "
                            : verdict == VERDICT_REGRESSED  ? "REGRESSED: "
                            : verdict == VERDICT_INVALID
                                ? "INVALID: there is no valid measurement to compare"
                                : "REFUSED: the runs cannot be compared");
    size_t named = 0;
    const json_t *before = NULL;
    for (size_t i = 0; verdict < VERDICT_INVALID && verdict && i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (verdict_of(row) < (verdict == VERDICT_REGRESSED ? VERDICT_TOO_FAST : verdict) ||
            named++ >= MOST_NAMED)
            continue;
        add_description(&text, row, before);
        before = row;
    }
    if (named > MOST_NAMED)
        buf_printf(&text, "; and %zu more", named - MOST_NAMED);
    buf_add_text(
        &text,
        verdict == VERDICT_INCONCLUSIVE
            ? ". That is beyond the tolerance but within the noise: use more repeats on both sides."
            : ".");
    size_t warnings = json_array_size(json_at(comparison, "warnings"));
    if (warnings)
        buf_printf(&text, " There %s %zu warning%s.", warnings == 1 ? "is" : "are", warnings,
                   warnings == 1 ? "" : "s");
    return buf_text(&text);
}

static void add_row(struct table *table, const json_t *row) {
    table_cell(table, "%s", json_text_or(row, "metric", "-"));
    table_figure(table, json_number_at(row, "baseline"));
    table_figure(table, json_number_at(row, "measured"));
    table_cell(table, "%s", percent(json_number_at(row, "change")).text);
    table_cell(table, "%s", interval_of(row).text);
    double tolerance = json_number_at(row, "tolerance");
    table_cell(table, isnan(tolerance) ? "-" : "%g%%", 100 * tolerance);
    table_cell(table, "%s", verdict_name(verdict_of(row)));
    table_end_row(table);
}

static void write_tables(const json_t *rows, enum text_style style, struct buf *out) {
    for (size_t first = 0, end = 0; first < json_array_size(rows); first = end) {
        const json_t *head = json_array_get(rows, first);
        struct table table = {.style = style, .drops_unknown_columns = true};
        table_headings(&table, (const char *[]){"metric", "baseline", "measured", "change",
                                                "interval", "tolerance", "verdict", NULL});
        for (; end == first || is_same_place(head, json_array_get(rows, end)); end++)
            add_row(&table, json_array_get(rows, end));
        char *place = place_of(head);
        char *title =
            format_text("%s (repeats: %.0f against the baseline's %.0f)", place,
                        json_number_at(head, "repeats"), json_number_at(head, "baseline_repeats"));
        table_write_titled(&table, title, out);
        free(place);
        free(title);
    }
}

/* The caller frees it. */
static char *warning_text(const json_t *warning) {
    char *place = place_of(warning);
    char *text = format_text("Warning in the %s, %s at %s: %s", json_text_or(warning, "side", ""),
                             json_text_or(warning, "check", ""), place,
                             json_text_or(warning, "message", ""));
    free(place);
    return text;
}

static void write_prose(const json_t *comparison, enum text_style style, struct buf *out) {
    char *headline = headline_of(comparison);
    /* A pull request is read from the top, and a terminal from the bottom. */
    if (style == STYLE_MARKDOWN) {
        buf_add_text(out, "### ");
        write_text(out, style, headline);
    }
    write_tables(json_at(comparison, "rows"), style, out);
    size_t index;
    json_t *item;
    if (json_text_at(comparison, "platform") && json_array_size(json_at(comparison, "rows"))) {
        char *line = format_text("Platform: %s.", json_text_at(comparison, "platform"));
        write_text(out, style, line);
        free(line);
    }
    json_array_foreach (json_at(comparison, "warnings"), index, item) {
        char *line = warning_text(item);
        write_text(out, style, line);
        free(line);
    }
    json_array_foreach (json_at(comparison, "notes"), index, item)
        write_text(out, style, json_is_string(item) ? json_string_value(item) : "");
    json_array_foreach (style == STYLE_MARKDOWN ? json_at(comparison, "errors") : NULL, index,
                        item) {
        char *place = place_of(item),
             *line = format_text("%s%s", place, json_text_or(item, "message", ""));
        write_text(out, style, line);
        free(place);
        free(line);
    }
    if (style == STYLE_PLAIN)
        write_text(out, style, headline);
    free(headline);
}

static void add_attribute(struct buf *out, const char *name, const char *value) {
    buf_printf(out, " %s=\"", name);
    text_add_xml(out, value);
    buf_add_text(out, "\"");
}

static void add_test_case(struct buf *out, const json_t *item) {
    enum verdict verdict = verdict_of(item);
    char *place = place_of(item);
    buf_add_text(out, "    <testcase");
    add_attribute(out, "classname", *place ? place : "llmdyno");
    add_attribute(out, "name", json_text_or(item, "metric", "comparable"));
    free(place);
    if (verdict < VERDICT_INCONCLUSIVE) {
        buf_add_text(out, "/>\n");
        return;
    }
    struct buf message = {0};
    if (verdict >= VERDICT_INVALID) {
        buf_add_text(&message, json_text_or(item, "message", ""));
    } else {
        add_description(&message, item, NULL);
        buf_printf(&message, ": baseline %s, measured %s, interval %s",
                   text_figure(json_number_at(item, "baseline")).text,
                   text_figure(json_number_at(item, "measured")).text, interval_of(item).text);
    }
    buf_printf(out, ">\n      <%s", verdict >= VERDICT_INVALID ? "error" : "failure");
    add_attribute(out, "type", verdict_name(verdict));
    add_attribute(out, "message", buf_text(&message));
    buf_add_text(out, "/>\n    </testcase>\n");
    buf_fini(&message);
}

static void add_system_out(struct buf *out, const json_t *comparison) {
    size_t index, start = out->len;
    json_t *warning;
    json_array_foreach (json_at(comparison, "warnings"), index, warning) {
        char *line = warning_text(warning);
        buf_add_text(out, index ? "\n" : "    <system-out>");
        text_add_xml(out, line);
        free(line);
    }
    buf_add_text(out, out->len > start ? "</system-out>\n" : "");
}

static void write_junit(const json_t *comparison, struct buf *out) {
    const json_t *rows = json_at(comparison, "rows"), *errors = json_at(comparison, "errors");
    struct buf cases = {0};
    size_t index, failures = 0;
    json_t *item;
    json_array_foreach (rows, index, item) {
        failures += verdict_of(item) >= VERDICT_INCONCLUSIVE;
        add_test_case(&cases, item);
    }
    json_array_foreach (errors, index, item)
        add_test_case(&cases, item);
    add_system_out(&cases, comparison);
    buf_printf(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"llmdyno\" "
        "tests=\"%zu\" failures=\"%zu\" errors=\"%zu\">\n%s  </testsuite>\n</testsuites>\n",
        json_array_size(rows) + json_array_size(errors), failures, json_array_size(errors),
        buf_text(&cases));
    buf_fini(&cases);
}

void gate_text_write(const json_t *comparison, const char *format, struct buf *out) {
    if (!strcmp(format, "json")) {
        json_add_document(out, json_cleaned(comparison));
    } else if (!strcmp(format, "junit")) {
        write_junit(comparison, out);
    } else {
        write_prose(comparison, strcmp(format, "markdown") ? STYLE_PLAIN : STYLE_MARKDOWN, out);
    }
}
