/* Many runs in time order: which are alike, how their figures went, and when those changed. */
#pragma once

#include <jansson.h>

#include "analysis/shifts.h"
#include "analysis/views.h"
#include "base/error.h"
#include "base/lists.h"
#include "base/memory.h"

/* A figure at one point of a run: the mean of its repeats. */
struct history_value {
    const char *label;
    const struct figure_column *metric;
    double value;
};

struct history_run {
    const char *folder;
    double start_unix_s;
    json_t *result; /* the little of result.json that is used, without the points */
    json_t *kind;   /* what the runs of a series have in common */
    json_t *slo;    /* the workload's fields that shape only goodput; NULL if there are none */
    json_t *points; /* by label, each with its mean lengths */
    struct history_value *values;
    size_t value_count, series;
};

/* One figure at one point, over those runs of a series that have it. */
struct history_trend {
    const char *label;
    const struct figure_column *metric;
    bool is_headline; /* the figure that says most about its point */
    bool is_main;     /* the headline of the main point */
    struct shift_rules rules;
    size_t count, *runs;
    double *values;
    struct shifts shifts;
};

/* Runs that measured the same thing. Here and elsewhere, a run is an index into the history's. */
struct history_series {
    size_t *runs, run_count;
    struct history_trend *trends; /* those of a point are together */
    size_t trend_count;
    /* From the most similar earlier series, and the field in it. Both are NULL in the first. */
    const char *difference, *field;
    size_t nearest;
};

struct history_change {
    const struct history_trend *trend;
    double before, after;
    struct rival_shift rival; /* of a step or creep */
};

enum history_event_kind { EVENT_STEP, EVENT_CREEP, EVENT_UNUSUAL, EVENT_ANSWERS };

/* The figures of a series that changed together. */
struct history_event {
    enum history_event_kind kind;
    size_t series;
    size_t previous, first;  /* the last unchanged run and the first changed one */
    size_t last;             /* of a creep, or of the unusual runs at the end; otherwise `first` */
    size_t earliest, latest; /* the runs that noise leaves open as a step's first */
    size_t undone_at;        /* the run at which the change went back, or 0 */
    size_t unseen;           /* how many runs between `previous` and `first` lack the figure */
    bool is_return;          /* it is such a step back */
    struct history_change *changes; /* the most telling is first; the answers have none */
    size_t change_count;
    const char *detail; /* of the answers */
};

/* A run, or one of its points, that is in no figure. */
struct history_omission {
    struct history_run run; /* only its folder, start and result. A copy's start is NaN. */
    const char *reason;
    const char *label; /* of the point; NULL for a whole run */
};

/* What a series had, and its newest runs lack. */
struct history_gap {
    size_t series, run_count;
    const struct history_trend *trend; /* NULL for whole runs; a headline stands for its point */
    const struct history_run *first;   /* that lacks it */
    const char *reason;                /* NULL if it was not measured */
};

struct history {
    struct history_run *runs; /* by their start */
    struct history_series *series;
    struct history_event *events; /* by their first changed run */
    struct history_omission *omissions;
    struct history_gap *gaps; /* the gravest is first */
    size_t run_count, series_count, event_count, omission_count, gap_count;
    struct text_store texts;
};

/* `allow_different` may be NULL. Call history_fini whatever it returns. */
bool history_read(struct history *history, struct text_list paths, const char *allow_different,
                  struct error *err);
void history_fini(struct history *history);

/* Infinite for a rise from 0. */
static inline double history_share(const struct history_change *change) {
    return change->after / change->before - 1;
}

static inline bool history_is_worse(const struct history_change *change) {
    return (change->after < change->before) ==
           (change->trend->metric->spec->direction == HIGHER_IS_BETTER);
}

static inline size_t history_newest_run(const struct history_series *series) {
    return series->runs[series->run_count - 1];
}

/* Whether the series began once its nearest had ended, as when the workload was changed. */
static inline bool history_follows(const struct history *history, size_t index) {
    const struct history_series *series = &history->series[index];
    return series->field && history_newest_run(&history->series[series->nearest]) < series->runs[0];
}

/* How many of the trend's values are from before `run`. */
size_t history_place(const struct history_trend *trend, size_t run);
/* NaN if the run lacks the figure. */
double history_value_at(const struct history_trend *trend, size_t run);
/* The end of the trends of the same point as `first`. */
const struct history_trend *history_point_end(const struct history_series *series,
                                              const struct history_trend *first);
/* The first trend of the point to show: the last one of the series' newest run, which in a sweep is
 * the highest load. */
const struct history_trend *history_main_point(const struct history *history, size_t index);
