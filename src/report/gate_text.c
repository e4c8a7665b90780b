#include "report/gate_text.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "report/table.h"

enum { MOST_NAMED = 10 };

static struct short_text percent(double share) {
    struct short_text out = {"-"};
    if (isfinite(share))
        snprintf(out.text, sizeof out.text, fabs(share) < 1e4 ? "%+.1f%%" : "%+.0e%%", 100 * share);
    return out;
}

static struct short_text interval_of(const struct change *change) {
    struct short_text out = {"-"};
    if (!isnan(change->low))
        snprintf(out.text, sizeof out.text, "%.12s to %.12s",
                 percent(isfinite(change->low) ? change->low : 0).text,
                 isfinite(change->high) ? percent(change->high).text : "any");
    return out;
}

static const char *or_empty(const char *text) { return text ? text : ""; }

/* The caller frees it. */
static char *place_of(const struct comparison_entry *entry) {
    return format_text("%s%s%s", or_empty(entry->case_name), entry->case_name ? ": " : "",
                       or_empty(entry->point));
}

static bool is_same_place(const struct comparison_entry *row,
                          const struct comparison_entry *other) {
    return !strcmp(or_empty(row->case_name), or_empty(other->case_name)) &&
           !strcmp(or_empty(row->point), or_empty(other->point));
}

/* The place is left out if it is that of the row `before`, which may be NULL. */
static void add_description(struct buf *out, const struct comparison_entry *row,
                            const struct comparison_entry *before) {
    char *place = place_of(row);
    if (before && is_same_place(row, before))
        buf_add_text(out, ", ");
    else
        buf_printf(out, "%sat %s, ", before ? "; " : "", place);
    if (row->verdict == VERDICT_MISSING)
        buf_add_text(out, "the run has no figures");
    else
        buf_printf(out, "%s %s%s", or_empty(row->metric), percent(row->change.share).text,
                   row->verdict == VERDICT_TOO_FAST ? " (above the most gain allowed)" : "");
    free(place);
}

static void add_rows_at_least(enum verdict least, const char *lead,
                              const struct comparison_entries *rows, struct buf *out) {
    size_t named = 0;
    const struct comparison_entry *before = NULL;
    buf_add_text(out, lead);
    for (size_t i = 0; i < rows->count; i++) {
        if (rows->items[i].verdict < least || named++ >= MOST_NAMED)
            continue;
        add_description(out, &rows->items[i], before);
        before = &rows->items[i];
    }
    if (named > MOST_NAMED)
        buf_printf(out, "; and %zu more", named - MOST_NAMED);
    buf_add_text(out, ".");
}

static void add_doubts(const struct comparison_entries *rows, struct buf *out) {
    for (const struct comparison_entry *row = rows->items; row < rows->items + rows->count; row++)
        if (row->verdict == VERDICT_INCONCLUSIVE && !strstr(buf_text(out), row->message))
            buf_printf(out, " %s", row->message);
}

/* The caller frees it. */
static char *headline_of(const struct comparison *comparison) {
    const struct comparison_entries *rows = &comparison->entries[ENTRY_ROW];
    struct buf text = {0};
    switch (comparison->verdict) {
    case VERDICT_PASS:
        buf_printf(&text, "PASS: none of %zu figures is worse than its tolerance.", rows->count);
        break;
    case VERDICT_INCONCLUSIVE:
        add_rows_at_least(VERDICT_INCONCLUSIVE, "INCONCLUSIVE: ", rows, &text);
        add_doubts(rows, &text);
        break;
    case VERDICT_REGRESSED:
        add_rows_at_least(VERDICT_TOO_FAST, "REGRESSED: ", rows, &text);
        break;
    case VERDICT_INVALID:
        buf_add_text(&text, "INVALID: there is no valid measurement to compare.");
        break;
    default:
        buf_add_text(&text, "REFUSED: the runs cannot be compared.");
    }
    size_t warnings = comparison->entries[ENTRY_WARNING].count;
    if (warnings)
        buf_printf(&text, " There %s %zu warning%s.", warnings == 1 ? "is" : "are", warnings,
                   warnings == 1 ? "" : "s");
    return buf_text(&text);
}

static void add_row(struct table *table, const struct comparison_entry *row) {
    table_cell(table, "%s", row->metric ? row->metric : "-");
    table_figure(table, row->change.baseline);
    table_figure(table, row->change.measured);
    table_cell(table, "%s", percent(row->change.share).text);
    table_cell(table, "%s", interval_of(&row->change).text);
    table_cell(table, isnan(row->tolerance) ? "-" : "%g%%", 100 * row->tolerance);
    table_cell(table, "%s", verdict_name(row->verdict));
    table_end_row(table);
}

static void write_tables(const struct comparison_entries *rows, enum text_style style,
                         struct buf *out) {
    for (size_t next = 0; next < rows->count;) {
        const struct comparison_entry *head = &rows->items[next];
        struct table table = {.style = style, .drops_unknown_columns = true};
        table_headings(&table, (const char *[]){"metric", "baseline", "measured", "change",
                                                "interval", "tolerance", "verdict", NULL});
        for (; next < rows->count && is_same_place(head, &rows->items[next]); next++)
            add_row(&table, &rows->items[next]);
        char *place = place_of(head);
        char *title = format_text("%s (repeats: %zu against the baseline's %zu)", place,
                                  head->change.repeats, head->change.baseline_repeats);
        table_write_titled(&table, title, out);
        free(place);
        free(title);
    }
}

/* Of an error or a warning. The caller frees it. */
static char *message_of(enum entry_kind kind, const struct comparison_entry *entry) {
    char *place = place_of(entry);
    char *text = kind == ENTRY_ERROR ? format_text("%s%s", place, entry->message)
                                     : format_text("Warning in the %s, %s at %s: %s", entry->side,
                                                   entry->check, place, entry->message);
    free(place);
    return text;
}

static void write_messages(const struct comparison *comparison, enum entry_kind kind,
                           enum text_style style, struct buf *out) {
    for (size_t i = 0; i < comparison->entries[kind].count; i++) {
        char *line = message_of(kind, &comparison->entries[kind].items[i]);
        write_text(out, style, line);
        free(line);
    }
}

static void write_prose(const struct comparison *comparison, enum text_style style,
                        struct buf *out) {
    char *headline = headline_of(comparison);
    /* A pull request is read from the top, and a terminal from the bottom. */
    if (style == STYLE_MARKDOWN) {
        size_t verdict_length = strcspn(headline, ":");
        buf_printf(out, "### %.*s\n\n", (int)verdict_length, headline);
        char *detail = headline + verdict_length + strlen(": ");
        *detail = (char)toupper((unsigned char)*detail);
        write_text(out, style, detail);
    }
    write_tables(&comparison->entries[ENTRY_ROW], style, out);
    if (comparison->platform && comparison->entries[ENTRY_ROW].count) {
        char *line = format_text("Platform: %s.", comparison->platform);
        write_text(out, style, line);
        free(line);
    }
    write_messages(comparison, ENTRY_WARNING, style, out);
    for (size_t i = 0; i < comparison->notes.count; i++)
        write_text(out, style, comparison->notes.items[i]);
    if (style == STYLE_MARKDOWN)
        write_messages(comparison, ENTRY_ERROR, style, out);
    else
        write_text(out, style, headline);
    free(headline);
}

static void add_attribute(struct buf *out, const char *name, const char *value) {
    buf_printf(out, " %s=\"", name);
    text_add_xml(out, value);
    buf_add_text(out, "\"");
}

static void add_test_case(struct buf *out, const struct comparison_entry *item) {
    enum verdict verdict = item->verdict;
    char *place = place_of(item);
    buf_add_text(out, "    <testcase");
    add_attribute(out, "classname", *place ? place : "llmdyno");
    add_attribute(out, "name", item->metric ? item->metric : "comparable");
    free(place);
    if (verdict < VERDICT_INCONCLUSIVE) {
        buf_add_text(out, "/>\n");
        return;
    }
    struct buf message = {0};
    if (verdict >= VERDICT_INVALID) {
        buf_add_text(&message, or_empty(item->message));
    } else {
        add_description(&message, item, NULL);
        buf_printf(&message, ": baseline %s, measured %s, interval %s",
                   text_figure(item->change.baseline).text, text_figure(item->change.measured).text,
                   interval_of(&item->change).text);
    }
    buf_printf(out, ">\n      <%s", verdict >= VERDICT_INVALID ? "error" : "failure");
    add_attribute(out, "type", verdict_name(verdict));
    add_attribute(out, "message", buf_text(&message));
    buf_add_text(out, "/>\n    </testcase>\n");
    buf_fini(&message);
}

static void write_junit(const struct comparison *comparison, struct buf *out) {
    const struct comparison_entries *rows = &comparison->entries[ENTRY_ROW],
                                    *errors = &comparison->entries[ENTRY_ERROR],
                                    *warnings = &comparison->entries[ENTRY_WARNING];
    struct buf cases = {0};
    size_t failures = 0;
    for (size_t i = 0; i < rows->count; i++) {
        failures += rows->items[i].verdict >= VERDICT_INCONCLUSIVE;
        add_test_case(&cases, &rows->items[i]);
    }
    for (size_t i = 0; i < errors->count; i++)
        add_test_case(&cases, &errors->items[i]);
    for (size_t i = 0; i < warnings->count; i++) {
        char *line = message_of(ENTRY_WARNING, &warnings->items[i]);
        buf_add_text(&cases, i ? "\n" : "    <system-out>");
        text_add_xml(&cases, line);
        free(line);
    }
    buf_add_text(&cases, warnings->count ? "</system-out>\n" : "");
    buf_printf(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"llmdyno\" "
        "tests=\"%zu\" failures=\"%zu\" errors=\"%zu\">\n%s  </testsuite>\n</testsuites>\n",
        rows->count + errors->count, failures, errors->count, buf_text(&cases));
    buf_fini(&cases);
}

void gate_text_write(const struct comparison *comparison, const char *format, struct buf *out) {
    if (!strcmp(format, "json")) {
        json_add_document(out, comparison_to_json(comparison));
    } else if (!strcmp(format, "junit")) {
        write_junit(comparison, out);
    } else {
        write_prose(comparison, strcmp(format, "markdown") ? STYLE_PLAIN : STYLE_MARKDOWN, out);
    }
}
