#include "telemetry/metrics_text.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "telemetry/prometheus.h"

/* No engine counts this far, and below it no sum overflows. */
static const double absurd_from = 1e18;

struct sum {
    double total, series;
};

/* A series whose name we know, with the labels that tell whether it repeats another. */
struct match {
    size_t row;
    double value;
    long dp_rank, tp_rank;
    enum { NO_PRIORITY, EVERY_PRIORITY, ONE_PRIORITY } priority;
    bool has_model, is_ours;
};

/* One for each row of the table of names. */
struct row_sums {
    struct sum all, ours;  /* `ours` leaves out series that name another model */
    bool has_total;        /* over every priority */
    struct match *leaders; /* the lowest tensor-parallel rank of each data-parallel one */
    size_t leader_count;
};

/* Some collectors write a colon as an underscore. */
static bool is_named(struct span found, const char *name) {
    for (size_t i = 0; i < found.len; i++)
        if (!name[i] || (found.at[i] != name[i] && (found.at[i] != '_' || name[i] != ':')))
            return false;
    return !name[found.len];
}

static long rank_of(const struct series *series, const char *label) {
    char rank[16];
    prometheus_label(series, label, rank, sizeof rank);
    return strtol(rank, NULL, 10);
}

static struct match match_of(const struct series *series, size_t row, const char *model) {
    struct match match = {.row = row,
                          .value = series->value,
                          .dp_rank = rank_of(series, "dp_rank"),
                          .tp_rank = rank_of(series, "tp_rank")};
    char label[256];
    if (prometheus_label(series, "priority", label, sizeof label))
        match.priority = *label ? ONE_PRIORITY : EVERY_PRIORITY;
    /* Triton counts each step of an ensemble as a request to a model of its own. */
    match.has_model = prometheus_label(series, "model", label, sizeof label);
    /* Dynamo before 1.2 writes the model's name in lower case. */
    bool is_lowered = span_starts(series->name, "dynamo");
    match.is_ours = model && (is_lowered ? !strcasecmp(label, model) : !strcmp(label, model));
    return match;
}

/* Each rank of an SGLang replica may report the same scheduler, so only the lowest counts. That is
 * not always rank 0: with data-parallel attention, only the first replica's ranks begin at 0. */
static struct match *leader_of(struct row_sums *sums, struct match *match) {
    enum { MOST_REPLICAS = 1024 };
    for (size_t i = 0; i < sums->leader_count; i++)
        if (sums->leaders[i].dp_rank == match->dp_rank)
            return &sums->leaders[i];
    if (sums->leader_count == MOST_REPLICAS)
        return match;
    APPEND(sums->leaders, sums->leader_count) = *match;
    return &sums->leaders[sums->leader_count - 1];
}

/* SGLang's gauges have a total beside each priority. Its counters do not. */
static bool is_repeat(struct row_sums *sums, struct match *match) {
    bool is_gauge = metric_specs[metric_names[match->row].metric].kind != COUNTER;
    return match->tp_rank != leader_of(sums, match)->tp_rank ||
           (is_gauge && sums->has_total && match->priority == ONE_PRIORITY);
}

static void add_to(struct sum *sum, double value) {
    sum->total += value;
    sum->series++;
}

/* Returns whether any series names our model. */
static bool sum_up(struct span page, const char *model, struct row_sums *rows, bool *names_models) {
    struct match *matches = NULL;
    size_t count = 0;
    for (struct series series; prometheus_next(&page, &series);) {
        for (size_t i = 0; fabs(series.value) < absurd_from && i < metric_name_count; i++) {
            if (!is_named(series.name, metric_names[i].name) || rank_of(&series, "pp_rank"))
                continue;
            struct match match = match_of(&series, i, model), *leader = leader_of(&rows[i], &match);
            leader->tp_rank = match.tp_rank < leader->tp_rank ? match.tp_rank : leader->tp_rank;
            rows[i].has_total |= match.priority == EVERY_PRIORITY;
            APPEND(matches, count) = match;
        }
    }
    bool names_ours = false;
    for (size_t i = 0; i < count; i++) {
        struct match *match = &matches[i];
        if (is_repeat(&rows[match->row], match))
            continue;
        add_to(&rows[match->row].all, match->value);
        if (match->is_ours || !match->has_model)
            add_to(&rows[match->row].ours, match->value);
        *names_models |= match->has_model;
        names_ours |= match->is_ours;
    }
    free(matches);
    return names_ours;
}

void metrics_text_read(struct span page, const char *model, struct page_metrics *metrics) {
    struct row_sums *rows = alloc_zeroed(metric_name_count, sizeof *rows);
    bool names_models = false, names_ours = sum_up(page, model, rows, &names_models);
    bool running_includes_waiting = false;
    *metrics = (struct page_metrics){.is_for_other_models = names_models && !names_ours};
    for (enum metric metric = 0; metric < METRIC_KINDS; metric++)
        metrics->values[metric] = NAN;
    for (size_t i = 0; i < metric_name_count; i++) {
        const struct metric_name *row = &metric_names[i];
        struct sum sum = names_ours ? rows[i].ours : rows[i].all;
        free(rows[i].leaders);
        if (sum.series == 0 || metrics->names[row->metric])
            continue;
        bool averaged = metric_specs[row->metric].kind == AVERAGED_GAUGE;
        metrics->values[row->metric] = sum.total * row->scale / (averaged ? sum.series : 1);
        metrics->names[row->metric] = row->name;
        metrics->has_any = true;
        running_includes_waiting |= row->includes_waiting;
    }
    if (running_includes_waiting)
        metrics->values[METRIC_RUNNING] =
            fmax(0, metrics->values[METRIC_RUNNING] - fmax(0, metrics->values[METRIC_WAITING]));
    free(rows);
}
