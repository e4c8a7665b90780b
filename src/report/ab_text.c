#include "report/ab_text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "report/comment.h"
#include "report/gate_text.h"
#include "report/gate_words.h"
#include "store/answers_json.h"

struct short_text ab_figure_name(const struct figure_column *metric) {
    const struct figure_spec *spec = metric->spec;
    struct short_text name;
    if (figure_is_distribution(spec))
        snprintf(name.text, sizeof name.text, "%s %s", statistic_name(metric->statistic),
                 spec->label);
    else
        snprintf(name.text, sizeof name.text, "%s",
                 span_is_among(span_of(spec->gate.group), "throughput goodput energy")
                     ? spec->gate.group
                     : spec->label);
    return name;
}

static struct short_text size_of(double share) {
    struct short_text size;
    snprintf(size.text, sizeof size.text, fabs(share) < 0.995 ? "%.1f%%" : "%.0f%%",
             100 * fabs(share));
    return size;
}

/* "3.1% less throughput (2.4% to 3.8%)" */
static void add_difference(const struct ab_row *row, struct buf *out) {
    const struct change *change = &row->change;
    bool has_risen = change->share > 0, is_amount = !figure_is_distribution(row->metric->spec);
    struct short_text name = ab_figure_name(row->metric);
    double near = has_risen ? change->low : change->high,
           far = has_risen ? change->high : change->low;
    if (isinf(change->share) || change->share <= -1) {
        buf_printf(out, has_risen ? "%s, where A gives none" : "no %s at all", name.text);
        return;
    }
    buf_printf(out, "%s %s %s ", size_of(change->share).text,
               is_amount ? (has_risen ? "more" : "less") : (has_risen ? "higher" : "lower"),
               name.text);
    if (isinf(far) || far <= -1)
        buf_printf(out, "(at least %s)", size_of(near).text);
    else
        buf_printf(out, "(%s to %s)", size_of(near).text, size_of(far).text);
}

/* The largest clear change that the deciding figure does not tell of. NULL if there is none. */
static const struct ab_row *other_news(struct ab_rows rows, enum side winner) {
    const double least_share = 0.05;
    const struct ab_row *largest = NULL;
    for (const struct ab_row *row = rows.items; row < rows.items + rows.count; row++) {
        const struct change *change = &row->change;
        if (row->label == rows.items->label && ab_row_winner(row) != SIDES &&
            ab_row_winner(row) != winner && fabs(change->share) > least_share &&
            fabs(change->measured - change->baseline) > row->metric->spec->gate.floor &&
            (!largest || fabs(log1p(change->share)) > fabs(log1p(largest->change.share))))
            largest = row;
    }
    return largest;
}

static void add_tie(const struct ab_outcome *outcome, const struct ab_point *point,
                    const struct ab_row *row, struct buf *out) {
    double ruled_out = fmax(-row->change.low, row->change.high);
    struct short_text figure = ab_figure_name(row->metric);
    const char *name = figure.text;
    if (!(row->change.baseline + row->change.measured > 0))
        buf_printf(out, "neither side gives any %s", name);
    else if (point->rounds < 2)
        buf_add_text(out, "there is no verdict, since one round shows nothing of the noise");
    else if (!(ruled_out < 1))
        buf_printf(out, "there is no verdict on %s, since %s", name,
                   point->is_unsettled ? "a queue was still growing"
                                       : "the rounds were too few for their noise");
    else
        buf_printf(out, "%s: a difference in %s of over %s is ruled out",
                   ruled_out <= outcome->terms->precision ? "A and B tie" : "no winner was found",
                   name, size_of(ceil(1000 * ruled_out) / 1000).text);
}

static void add_finding(const struct ab_outcome *outcome, size_t index, struct buf *out) {
    struct ab_rows rows = outcome->rows[index];
    const struct ab_row *row = ab_deciding_row(rows);
    enum side winner = row ? ab_row_winner(row) : SIDES;
    if (outcome->terms->point_count > 1 && rows.count)
        buf_printf(out, "At %s, ", rows.items->label);
    if (winner != SIDES) {
        buf_add_text(out, "B gives ");
        add_difference(row, out);
    } else if (row) {
        add_tie(outcome, &outcome->points[index], row, out);
    } else {
        buf_add_text(out, "there is no verdict, since a side lacks the figure that decides");
    }
    const struct ab_row *other = other_news(rows, winner);
    if (other) {
        buf_add_text(out, winner == SIDES ? ", but B gives " : ", but ");
        add_difference(other, out);
    }
}

/* The caller frees it. */
static char *conclusion_of(const struct ab_outcome *outcome) {
    struct buf text = {0};
    enum answers_state answers = outcome->answers.state;
    bool joins_answers = outcome->terms->point_count == 1 && outcome->favoured != SIDES;
    for (size_t i = 0; i < outcome->terms->point_count; i++) {
        buf_add_text(&text, i ? ". " : "");
        size_t start = text.len;
        add_finding(outcome, i, &text);
        text.at[start] = (char)toupper((unsigned char)text.at[start]);
    }
    if (answers == ANSWERS_SAME)
        buf_add_text(&text,
                     joins_answers ? ", and the same answers" : ". Both give the same answers");
    else if (answers == ANSWERS_CHANGED)
        buf_add_text(&text,
                     joins_answers ? ", but different answers" : ". B gives different answers");
    if (outcome->objection)
        buf_printf(&text, ". %s does not win, since %s", side_name(outcome->favoured),
                   outcome->objection);
    buf_add_text(&text, ".");
    return buf_text(&text);
}

static json_t *row_to_json(const struct ab_terms *terms, const struct ab_row *row) {
    const struct change *change = &row->change;
    double low = isinf(change->share) ? NAN : change->low; /* nothing is a share of 0 */
    return OBJECT_OF(
        {"label", text_to_json(row->label)}, {"metric", json_string(row->metric->name)},
        {"a", number_to_json(change->baseline)}, {"b", number_to_json(change->measured)},
        {"change", number_to_json(change->share)},
        {"interval", json_pack("[o,o]", number_to_json(low), number_to_json(change->high))},
        {"rounds", json_integer((json_int_t)change->repeats)},
        {"decides", json_boolean(row->decides)},
        {"verdict", row->is_gated ? json_string(verdict_name(ab_row_verdict(terms, row))) : NULL});
}

/* The caller frees it. */
static char *description_of(const struct result *result) {
    struct buf text = {0};
    const char *name = result->setup.case_name;
    if (name && strlen(name) > 1) /* a side that is only a URL is named by its letter */
        buf_printf(&text, "%s at ", name);
    for (size_t i = 0; i < result->setup.urls.count; i++)
        buf_printf(&text, "%s%s", i ? "," : "", result->setup.urls.items[i]);
    buf_add_text(&text, " (");
    server_facts_describe(&result->setup.server, &text);
    buf_add_text(&text, ")");
    return buf_text(&text);
}

json_t *ab_to_json(const struct ab_outcome *outcome, const char *const folders[SIDES]) {
    static const char *const keys[] = {"a", "b", NULL};
    const struct ab_terms *terms = outcome->terms;
    json_t *rows = json_array(), *sides = json_object();
    for (size_t i = 0; i < terms->point_count; i++)
        for (size_t j = 0; j < outcome->rows[i].count; j++)
            json_array_append_new(rows, row_to_json(terms, &outcome->rows[i].items[j]));
    for (enum side side = 0; side < SIDES; side++) {
        char *description = description_of(terms->results[side]);
        json_object_set_new(sides, keys[side],
                            OBJECT_OF({"description", text_to_json(description)},
                                      {"folder", text_to_json(folders[side])}));
        free(description);
    }
    char *conclusion = conclusion_of(outcome);
    json_t *gate = comparison_to_json(outcome->comparison);
    json_t *json = OBJECT_OF(
        {"winner", text_to_json(keys[outcome->winner])}, {"conclusion", text_to_json(conclusion)},
        {"verdict", terms->is_gated ? json_incref(json_object_get(gate, "verdict")) : json_null()},
        {"rows", rows}, {"answers", answers_verdict_to_json(&outcome->answers)}, {"sides", sides},
        {"relaunched", json_boolean(outcome->took_turns)},
        {"simulated", json_boolean(terms->results[SIDE_A]->setup.server.simulated ||
                                   terms->results[SIDE_B]->setup.server.simulated)},
        {"warnings", json_incref(json_object_get(gate, "warnings"))},
        {"errors", json_incref(json_object_get(gate, "errors"))},
        {"notes", json_incref(json_object_get(gate, "notes"))});
    json_decref(gate);
    free(conclusion);
    return json;
}

static void add_row(struct table *table, const struct ab_terms *terms, const struct ab_row *row) {
    table_cell(table, "%s", row->metric->name);
    table_figure(table, row->change.baseline);
    table_figure(table, row->change.measured);
    table_cell(table, "%s", gate_percent(row->change.share).text);
    table_cell(table, "%s", gate_interval(&row->change).text);
    table_cell(table, row->is_gated ? "%g%%" : "-",
               100 * terms->judge.rules.tolerances[row->metric->index]);
    table_cell(table, "%s", row->is_gated ? verdict_name(ab_row_verdict(terms, row)) : "-");
    table_end_row(table);
}

static void write_tables(const struct ab_outcome *outcome, size_t point, enum text_style style,
                         struct buf *out) {
    const struct ab_rows *rows = &outcome->rows[point];
    size_t rounds = outcome->points[point].rounds;
    for (size_t next = 0; next < rows->count;) {
        const char *label = rows->items[next].label;
        struct table table = {.style = style, .drops_unknown_columns = true};
        table_headings(&table, (const char *[]){"metric", "A", "B", "change", "interval",
                                                "tolerance", "verdict", NULL});
        for (; next < rows->count && rows->items[next].label == label; next++)
            add_row(&table, outcome->terms, &rows->items[next]);
        char *title = format_text("%s (%zu round%s%s)", label, rounds, rounds > 1 ? "s" : "",
                                  outcome->took_turns ? " of two launches" : "");
        table_write_titled(&table, title, out);
        free(title);
    }
}

static void write_sides(const struct ab_outcome *outcome, enum text_style style, struct buf *out) {
    for (enum side side = 0; side < SIDES; side++) {
        char *description = description_of(outcome->terms->results[side]);
        char *line = format_text("%s: %s", side_name(side), description);
        write_text(out, style, line);
        free(line);
        free(description);
    }
}

static void write_entries(const struct ab_outcome *outcome, enum entry_kind kind,
                          enum text_style style, struct buf *out) {
    const struct comparison_entries *entries = &outcome->comparison->entries[kind];
    for (size_t i = 0; i < entries->count; i++) {
        char *line = gate_message(kind, &entries->items[i]);
        write_text(out, style, line);
        free(line);
    }
}

static void write_notes(const struct ab_outcome *outcome, enum text_style style, struct buf *out) {
    for (size_t i = 0; i < outcome->comparison->notes.count; i++)
        write_text(out, style, outcome->comparison->notes.items[i]);
}

static void write_changed_answers(const struct ab_outcome *outcome, enum text_style style,
                                  struct buf *out) {
    if (outcome->answers.state != ANSWERS_CHANGED)
        return;
    char *line = format_text("%s: %s %s", check_specs[CHECK_ANSWERS_CHANGED].name,
                             outcome->answers.reason, outcome->answers.example);
    write_text(out, style, line);
    free(line);
}

static void write_plain(const struct ab_outcome *outcome, const char *conclusion, struct buf *out) {
    write_sides(outcome, STYLE_PLAIN, out);
    buf_add_text(out, "\n");
    for (size_t i = 0; i < outcome->terms->point_count; i++)
        write_tables(outcome, i, STYLE_PLAIN, out);
    write_entries(outcome, ENTRY_WARNING, STYLE_PLAIN, out);
    write_notes(outcome, STYLE_PLAIN, out);
    write_changed_answers(outcome, STYLE_PLAIN, out);
    write_text(out, STYLE_PLAIN, conclusion);
    if (outcome->terms->is_gated) {
        char *headline = gate_headline(outcome->comparison);
        write_text(out, STYLE_PLAIN, headline);
        free(headline);
    }
}

static void write_comment(const struct ab_outcome *outcome, const char *conclusion,
                          struct buf *out) {
    enum { IN_VIEW, WARNINGS, FIGURES, PARTS };
    struct comment_part parts[PARTS] = {
        [WARNINGS] = {.summary = "Warnings and notes"}, [FIGURES] = {.summary = "All figures"}};
    bool is_brief = outcome->terms->point_count == 1;
    if (!is_brief)
        write_text(&parts[IN_VIEW].markdown, STYLE_MARKDOWN, conclusion);
    write_changed_answers(outcome, STYLE_MARKDOWN, &parts[IN_VIEW].markdown);
    write_sides(outcome, STYLE_MARKDOWN, &parts[IN_VIEW].markdown);
    write_entries(outcome, ENTRY_WARNING, STYLE_MARKDOWN, &parts[WARNINGS].markdown);
    write_notes(outcome, STYLE_MARKDOWN, &parts[WARNINGS].markdown);
    for (size_t i = 0; i < outcome->terms->point_count; i++)
        write_tables(outcome, i, STYLE_MARKDOWN, &parts[FIGURES].markdown);
    static const char *const headings[] = {"A is faster", "B is faster", "Neither side wins"};
    char *heading =
        format_text("%s%s", headings[outcome->winner],
                    outcome->answers.state == ANSWERS_CHANGED ? ", and the answers differ" : "");
    comment_write(is_brief ? conclusion : heading, parts, PARTS, out);
    free(heading);
}

void ab_text_write(const struct ab_outcome *outcome, const char *format, struct buf *out) {
    char *conclusion = conclusion_of(outcome);
    if (!strcmp(format, "table")) {
        write_plain(outcome, conclusion, out);
    } else if (!outcome->terms->is_gated) {
        write_comment(outcome, conclusion, out);
    } else {
        struct comparison *gate = comparison_new(NULL);
        comparison_add_note(gate, "%s", conclusion);
        for (enum side side = 0; side < SIDES; side++) {
            char *description = description_of(outcome->terms->results[side]);
            comparison_add_note(gate, side == SIDE_A ? "A, the baseline, is %s." : "B is %s.",
                                description);
            free(description);
        }
        comparison_merge(gate, outcome->comparison);
        gate_text_write(gate, format, out);
        comparison_free(gate);
    }
    free(conclusion);
}
