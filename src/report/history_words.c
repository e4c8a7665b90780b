#include "report/history_words.h"

#include <math.h>
#include <stdio.h>

#include "base/json.h"
#include "gate/result_set.h"
#include "input/timestamp.h"

/* Below this, the other reading is at least a twentieth as likely. */
static const double doubtful_margin = 6;

static const char *plural(size_t count) { return count == 1 ? "" : "s"; }

struct short_text history_figure_name(const struct figure_column *metric) {
    const struct figure_spec *spec = metric->spec;
    const char *detail = figure_is_distribution(spec) ? statistic_name(metric->statistic) : "";
    if (!strcmp(spec->unit, "tok/s"))
        detail = "throughput";
    struct short_text name;
    snprintf(name.text, sizeof name.text, "%s%s%s", spec->label, *detail ? " " : "", detail);
    return name;
}

struct short_text history_date(const struct history_run *run) {
    struct timestamp_text time = timestamp_utc_text(run->start_unix_s);
    struct short_text date;
    snprintf(date.text, sizeof date.text, "%.10s %.5s", time.text, time.text + 11);
    return date;
}

char *history_labels_text(const struct history_run *run) {
    enum { SHORT_HASH = 12, WHOLE_HASH = 40, MOST_BYTES = 100 };
    struct buf text = {0};
    const char *key;
    json_t *value;
    json_object_foreach (json_object_get(run->result, "labels"), key, value) {
        const char *label = json_is_string(value) ? json_string_value(value) : "?";
        bool is_hash = strlen(label) >= WHOLE_HASH && !label[strspn(label, "0123456789abcdef")];
        buf_printf(&text, "%s%s=", text.len ? ", " : "", key);
        size_t start = text.len;
        text_add_clean(&text, span_of(label), MOST_BYTES);
        if (is_hash && text.len > start + SHORT_HASH)
            text.len = start + SHORT_HASH;
    }
    return buf_text(&text);
}

static void add_run(const struct history *history, size_t index, struct buf *out) {
    const struct history_run *run = &history->runs[index];
    char *labels = history_labels_text(run);
    buf_printf(out, "%s (%.10s%s%s)", run->folder, history_date(run).text, *labels ? ", " : "",
               labels);
    free(labels);
}

static void add_span(const struct history *history, size_t count, size_t first, size_t last,
                     struct buf *out) {
    struct short_text from = history_date(&history->runs[first]),
                      to = history_date(&history->runs[last]);
    bool is_one_day = !strncmp(from.text, to.text, strlen("2027-01-31"));
    buf_printf(out, "%zu run%s %s %.10s", count, plural(count), is_one_day ? "on" : "from",
               from.text);
    if (!is_one_day)
        buf_printf(out, " to %.10s", to.text);
}

char *history_series_title(const struct history *history, size_t index) {
    const struct history_series *series = &history->series[index];
    const struct history_run *newest = &history->runs[series->runs[series->run_count - 1]];
    const char *names[] = {
        json_text_or(newest->result, "server.model", json_text_at(newest->kind, "model")),
        json_text_at(newest->kind, "case"), json_text_at(newest->kind, "platform")};
    struct buf text = {0};
    if (history->series_count > 1)
        buf_printf(&text, "Series %zu: ", index + 1);
    if (json_is_true(json_at(newest->result, "simulated")))
        buf_add_text(&text, "Simulated engine, ");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i] && strcmp(names[i], "simulated") != 0)
            buf_printf(&text, "%s, ", names[i]);

    add_span(history, series->run_count, series->runs[0], series->runs[series->run_count - 1],
             &text);
    return buf_text(&text);
}

static size_t runs_spanned(const struct history_event *event) {
    const struct history_trend *trend = event->changes->trend;
    return history_place(trend, event->last) - history_place(trend, event->first) + 1;
}

static void add_change(const struct history *history, const struct history_event *event,
                       bool is_named, struct buf *out) {
    static const char *const verbs[][2] = {[EVENT_STEP] = {"fell", "rose"},
                                           [EVENT_CREEP] = {"crept down", "crept up"},
                                           [EVENT_UNUSUAL] = {"is down", "is up"}};
    const struct history_change *change = event->changes;
    if (is_named)
        buf_add_text(out, "It");
    else
        buf_printf(out, "%s (%s)", history_figure_name(change->trend->metric).text,
                   change->trend->label);
    buf_printf(out, " %s %.1f%% ", verbs[event->kind][change->after > change->before],
               100 * fabs(history_share(change)));
    if (event->kind == EVENT_CREEP) {
        buf_add_text(out, "over ");
        add_span(history, runs_spanned(event) + 1, event->previous, event->last, out);
        return;
    }
    if (event->kind == EVENT_STEP)
        buf_add_text(out, event->earliest == event->latest ? "at " : "at or near ");
    else
        buf_add_text(out, event->first == event->last ? "in the newest run, "
                                                      : "in the newest runs, from ");
    add_run(history, event->first, out);
}

/* `named` is the figure of the sentence before, or NULL. */
static char *headline_after(const struct history *history, const struct history_event *event,
                            const struct history_trend *named) {
    struct buf text = {0};
    bool is_named = event->change_count && event->changes->trend == named;
    if (history->series_count > 1 && !is_named)
        buf_printf(&text, "Series %zu: ", event->series + 1);
    if (event->change_count) {
        add_change(history, event, is_named, &text);
    } else {
        buf_add_text(&text, "The answers changed at ");
        add_run(history, event->first, &text);
    }
    if (event->undone_at) {
        buf_add_text(&text, ", and went back at ");
        add_run(history, event->undone_at, &text);
    }
    buf_add_text(&text, event->is_return ? ", back to its earlier level." : ".");
    return buf_text(&text);
}

char *history_event_headline(const struct history *history, const struct history_event *event) {
    return headline_after(history, event, NULL);
}

static void add_new_version(const struct history *history, const struct history_event *event,
                            struct buf *out) {
    json_t *before = saved_server_name(history->runs[event->previous].result),
           *now = saved_server_name(history->runs[event->last].result);
    if (before && now && !json_equal(before, now))
        buf_printf(out, " The server went from %s to %s.", json_string_value(before),
                   json_string_value(now));
    json_decref(before);
    json_decref(now);
}

/* The least and the most of a mean length, in the runs at a level from `place` on. */
static struct interval lengths_from(const struct history *history,
                                    const struct history_trend *trend, size_t place,
                                    const char *length) {
    struct interval lengths = {NAN, NAN};
    for (size_t i = place; i < place + FEWEST_RUNS_AT_A_LEVEL && i < trend->count; i++) {
        double tokens = json_number_at(
            json_object_get(history->runs[trend->runs[i]].points, trend->label), length);
        lengths = (struct interval){fmin(lengths.low, tokens), fmax(lengths.high, tokens)};
    }
    return lengths;
}

/* A new template or tokenizer changes the work, though the flags are the same. */
static void add_new_length(const struct history *history, const struct history_event *event,
                           const char *length, struct buf *out) {
    const double least_factor = 1.05;
    const struct history_trend *trend = event->changes->trend;
    size_t place = history_place(trend, event->first);
    if (place < FEWEST_RUNS_AT_A_LEVEL)
        return;
    struct interval before = lengths_from(history, trend, place - FEWEST_RUNS_AT_A_LEVEL, length),
                    now = lengths_from(history, trend, place, length);
    if (now.low > least_factor * before.high || before.low > least_factor * now.high)
        buf_printf(out, " The work changed too: the mean %s went from about %s to %s.", length,
                   text_figure((before.low + before.high) / 2).text,
                   text_figure((now.low + now.high) / 2).text);
}

char *history_event_detail(const struct history *history, const struct history_event *event) {
    struct buf text = {0};
    buf_add_text(&text, event->kind == EVENT_CREEP ? "It began after about "
                                                   : "The last unchanged run is ");
    add_run(history, event->previous, &text);
    buf_add_text(&text, ".");
    if (event->earliest != event->latest)
        buf_printf(&text, " Within the noise, the first changed run could be any from %s to %s.",
                   history->runs[event->earliest].folder, history->runs[event->latest].folder);
    if (event->kind <= EVENT_CREEP && history_margin(event) < doubtful_margin)
        buf_printf(&text, " It could also have been %s.",
                   event->kind == EVENT_STEP ? "gradual" : "one step");
    add_new_version(history, event, &text);
    if (event->kind == EVENT_STEP || event->kind == EVENT_UNUSUAL) {
        add_new_length(history, event, POINT_INPUT, &text);
        add_new_length(history, event, POINT_OUTPUT, &text);
    }
    if (event->kind == EVENT_UNUSUAL)
        buf_printf(&text, " It may be chance: a step takes %d runs to show.",
                   FEWEST_RUNS_AT_A_LEVEL);
    if (event->detail)
        buf_printf(&text, " %s", event->detail);
    return buf_text(&text);
}

char *history_omission_text(const struct history_omission *omission) {
    char *file = format_text("%s/", omission->folder);
    bool is_named = strstr(omission->reason, file);
    free(file);
    return is_named ? copy_text(omission->reason)
                    : format_text("%s: %s", omission->folder, omission->reason);
}

/* Of a kind: the latest that made things worse and still stands, or else the next best. */
static const struct history_event *event_to_tell(const struct history *history,
                                                 enum history_event_kind kind) {
    const struct history_event *told = NULL;
    int highest = 0;
    for (size_t i = 0; i < history->event_count; i++) {
        const struct history_event *event = &history->events[i];
        int rank = 1 + (event->undone_at ? 0 : 2) +
                   (event->change_count && history_is_worse(event->changes));
        if (event->kind == kind && !event->is_return && rank >= highest) {
            told = event;
            highest = rank;
        }
    }
    return told;
}

static void add_events(const struct history *history, struct buf *out) {
    static const enum history_event_kind order[] = {EVENT_ANSWERS, EVENT_STEP, EVENT_CREEP,
                                                    EVENT_UNUSUAL};
    size_t untold = history->event_count;
    const struct history_trend *named = NULL;
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        const struct history_event *event = event_to_tell(history, order[i]);
        if (!event)
            continue;
        char *headline = headline_after(history, event, named);
        named = event->change_count ? event->changes->trend : NULL;
        buf_printf(out, "%s%s", out->len ? " " : "", headline);
        free(headline);
        untold -= event->undone_at ? 2 : 1;
    }
    if (untold)
        buf_printf(out, " There %s %zu other change%s.", untold == 1 ? "is" : "are", untold,
                   plural(untold));
}

static bool was_searched(const struct history_series *series) {
    for (size_t i = 0; i < series->trend_count; i++)
        if (series->trends[i].shifts.levels)
            return true;
    return false;
}

/* Of the run's series: its main figure, or failing that another with enough runs. */
static void add_visible_step(const struct history *history, size_t run, struct buf *out) {
    const struct history_series *series = &history->series[history->runs[run].series];
    const struct history_trend *told = NULL;
    for (size_t i = 0; i < series->trend_count; i++)
        if (series->trends[i].shifts.levels && (!told || series->trends[i].is_main))
            told = &series->trends[i];
    if (told)
        buf_printf(out, " In %s (%s), a step of under about %.0f%% could go unseen.",
                   history_figure_name(told->metric).text, told->label,
                   ceil(100 * told->shifts.visible_step));
}

/* "No change" must not cover for runs that were never judged. */
static void add_gaps(const struct history *history, struct buf *out) {
    const struct history_run *newest = &history->runs[history->run_count - 1];
    size_t whole = 0, later = 0;
    for (size_t i = 0; i < history->omission_count; i++) {
        whole += history->omissions[i].is_whole_run;
        later += history->omissions[i].start_unix_s >= newest->start_unix_s;
    }
    if (whole)
        buf_printf(out, " %zu run%s left out.", whole, whole == 1 ? " was" : "s were");
    if (later)
        buf_add_text(out, " The newest run could not be used, in whole or in part.");
}

char *history_conclusion(const struct history *history) {
    if (!history->run_count)
        return copy_text("None of the runs can be used.");
    size_t searched = 0, first = SIZE_MAX, last = 0;
    for (const struct history_series *series = history->series;
         series < history->series + history->series_count; series++) {
        if (!was_searched(series))
            continue;
        searched += series->run_count;
        first = series->runs[0] < first ? series->runs[0] : first;
        last =
            series->runs[series->run_count - 1] > last ? series->runs[series->run_count - 1] : last;
    }
    struct buf text = {0};
    add_events(history, &text);
    if (searched && !history->event_count) {
        buf_add_text(&text, "No figure changed by more than its noise in ");
        add_span(history, searched, first, last, &text);
        buf_add_text(&text, ".");
        add_visible_step(history, last, &text);
    }
    size_t rest = history->run_count - searched;
    if (!searched)
        buf_printf(&text,
                   "%sIt takes %d runs of one workload to tell a change from noise, and no series "
                   "has that many.",
                   text.len ? " " : "", FEWEST_RUNS_FOR_SHIFTS);
    else if (rest)
        buf_printf(&text, " %zu run%s%s in a series too short to judge.", rest, plural(rest),
                   rest == 1 ? " is" : " are");
    if (searched && last + 1 < history->run_count)
        buf_printf(&text, " The newest run is unlike the earlier ones: see series %zu.",
                   history->runs[history->run_count - 1].series + 1);
    add_gaps(history, &text);
    return buf_text(&text);
}
