#include "report/gate_text.h"

#include "base/json.h"
#include "base/text.h"
#include "report/gate_markdown.h"
#include "report/gate_words.h"

enum { MOST_NAMED = 10 };

static void add_rows_at_least(enum verdict least, const char *lead,
                              const struct comparison_entries *rows, struct buf *out) {
    size_t named = 0;
    const struct comparison_entry *before = NULL;
    buf_add_text(out, lead);
    for (size_t i = 0; i < rows->count; i++) {
        if (rows->items[i].verdict < least || named++ >= MOST_NAMED)
            continue;
        gate_add_description(out, &rows->items[i], before);
        before = &rows->items[i];
    }
    if (named > MOST_NAMED)
        buf_printf(out, "; and %zu more", named - MOST_NAMED);
    buf_add_text(out, ".");
}

static void add_regressions(const struct comparison *comparison, struct buf *out) {
    const struct comparison_entries *rows = &comparison->entries[ENTRY_ROW];
    bool has_rows = false, has_answers = comparison_answers_changed(comparison);
    for (size_t i = 0; i < rows->count; i++)
        has_rows |= rows->items[i].verdict >= VERDICT_TOO_FAST;
    buf_printf(out, "REGRESSED: %s",
               has_answers ? "the answers have changed (answers-changed)" : "");
    if (has_rows)
        add_rows_at_least(VERDICT_TOO_FAST, has_answers ? "; " : "", rows, out);
    else
        buf_add_text(out, ".");
}

char *gate_headline(const struct comparison *comparison) {
    const struct comparison_entries *rows = &comparison->entries[ENTRY_ROW];
    struct buf text = {0};
    switch (comparison->verdict) {
    case VERDICT_PASS:
        buf_printf(&text, "PASS: none of %zu figures is worse than its tolerance.", rows->count);
        break;
    case VERDICT_INCONCLUSIVE:
        add_rows_at_least(VERDICT_INCONCLUSIVE, "INCONCLUSIVE: ", rows, &text);
        gate_add_doubts(rows, &text);
        break;
    case VERDICT_REGRESSED:
        add_regressions(comparison, &text);
        break;
    case VERDICT_INVALID:
        buf_add_text(&text, "INVALID: there is no valid measurement to compare.");
        break;
    default:
        buf_add_text(&text, "REFUSED: the runs cannot be compared.");
    }
    gate_add_warning_count(comparison->entries[ENTRY_WARNING].count, &text);
    return buf_text(&text);
}

static void write_prose(const struct comparison *comparison, struct buf *out) {
    char *headline = gate_headline(comparison);
    gate_write_tables(&comparison->entries[ENTRY_ROW], STYLE_PLAIN, out);
    if (comparison->platform && comparison->entries[ENTRY_ROW].count) {
        char *line = format_text("Platform: %s.", comparison->platform);
        write_text(out, STYLE_PLAIN, line);
        free(line);
    }
    for (size_t i = 0; i < comparison->entries[ENTRY_WARNING].count; i++) {
        char *line = gate_message(ENTRY_WARNING, &comparison->entries[ENTRY_WARNING].items[i]);
        write_text(out, STYLE_PLAIN, line);
        free(line);
    }
    for (size_t i = 0; i < comparison->notes.count; i++)
        write_text(out, STYLE_PLAIN, comparison->notes.items[i]);
    for (size_t i = 0; i < comparison->entries[ENTRY_ANSWERS].count; i++) {
        char *line = gate_message(ENTRY_ANSWERS, &comparison->entries[ENTRY_ANSWERS].items[i]);
        write_text(out, STYLE_PLAIN, line);
        free(line);
    }
    write_text(out, STYLE_PLAIN, headline);
    free(headline);
}

static void add_attribute(struct buf *out, const char *name, const char *value) {
    buf_printf(out, " %s=\"", name);
    text_add_xml(out, value);
    buf_add_text(out, "\"");
}

static void add_test_case(struct buf *out, const struct comparison_entry *item,
                          bool is_of_answers) {
    enum verdict verdict = item->verdict;
    char *place = gate_place(item);
    buf_add_text(out, "    <testcase");
    add_attribute(out, "classname", *place ? place : "llmdyno");
    add_attribute(out, "name",
                  item->metric    ? item->metric
                  : is_of_answers ? "answers"
                                  : "comparable");
    free(place);
    if (verdict < VERDICT_INCONCLUSIVE) {
        buf_add_text(out, "/>\n");
        return;
    }
    struct buf message = {0};
    if (verdict >= VERDICT_INVALID || is_of_answers) {
        buf_add_text(&message, item->message ? item->message : "");
    } else {
        gate_add_description(&message, item, NULL);
        buf_printf(&message, ": baseline %s, measured %s, interval %s",
                   text_figure(item->change.baseline).text, text_figure(item->change.measured).text,
                   gate_interval(&item->change).text);
    }
    buf_printf(out, ">\n      <%s", verdict >= VERDICT_INVALID ? "error" : "failure");
    add_attribute(out, "type", is_of_answers ? item->check : verdict_name(verdict));
    add_attribute(out, "message", buf_text(&message));
    buf_add_text(out, "/>\n    </testcase>\n");
    buf_fini(&message);
}

static void write_junit(const struct comparison *comparison, struct buf *out) {
    const struct comparison_entries *rows = &comparison->entries[ENTRY_ROW],
                                    *answers = &comparison->entries[ENTRY_ANSWERS],
                                    *errors = &comparison->entries[ENTRY_ERROR],
                                    *warnings = &comparison->entries[ENTRY_WARNING];
    struct buf cases = {0};
    size_t failures = 0;
    for (size_t i = 0; i < rows->count; i++) {
        failures += rows->items[i].verdict >= VERDICT_INCONCLUSIVE;
        add_test_case(&cases, &rows->items[i], false);
    }
    for (size_t i = 0; i < answers->count; i++) {
        failures += answers->items[i].verdict != VERDICT_PASS;
        add_test_case(&cases, &answers->items[i], true);
    }
    for (size_t i = 0; i < errors->count; i++)
        add_test_case(&cases, &errors->items[i], false);
    for (size_t i = 0; i < warnings->count; i++) {
        char *line = gate_message(ENTRY_WARNING, &warnings->items[i]);
        buf_add_text(&cases, i ? "\n" : "    <system-out>");
        text_add_xml(&cases, line);
        free(line);
    }
    buf_add_text(&cases, warnings->count ? "</system-out>\n" : "");
    buf_printf(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"llmdyno\" "
        "tests=\"%zu\" failures=\"%zu\" errors=\"%zu\">\n%s  </testsuite>\n</testsuites>\n",
        rows->count + answers->count + errors->count, failures, errors->count, buf_text(&cases));
    buf_fini(&cases);
}

void gate_text_write(const struct comparison *comparison, const char *format, struct buf *out) {
    if (!strcmp(format, "json")) {
        json_add_document(out, comparison_to_json(comparison));
    } else if (!strcmp(format, "junit")) {
        write_junit(comparison, out);
    } else if (!strcmp(format, "markdown")) {
        gate_markdown_write(comparison, out);
    } else {
        write_prose(comparison, out);
    }
}
