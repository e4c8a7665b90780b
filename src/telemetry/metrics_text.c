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

struct row_sums {
    struct sum all, ours; /* the second leaves out series that name another model */
};

/* Some collectors write a colon as an underscore. */
static bool is_named(struct span found, const char *name) {
    for (size_t i = 0; i < found.len; i++)
        if (!name[i] || (found.at[i] != name[i] && (found.at[i] != '_' || name[i] != ':')))
            return false;
    return !name[found.len];
}

/* The ranks of one replica can each report the same scheduler. */
static bool repeats_another_rank(const struct series *series) {
    char rank[8];
    return (prometheus_label(series, "tp_rank", rank, sizeof rank) && strcmp(rank, "0") != 0 &&
            !prometheus_label(series, "dp_rank", rank, sizeof rank)) ||
           (prometheus_label(series, "pp_rank", rank, sizeof rank) && strcmp(rank, "0") != 0);
}

static void add_to(struct sum *sum, double value) {
    sum->total += value;
    sum->series++;
}

void metrics_text_read(struct span page, const char *model, struct page_metrics *metrics) {
    struct row_sums *rows = alloc_zeroed(metric_name_count, sizeof *rows);
    bool names_models = false, names_ours = false;
    for (struct series series; prometheus_next(&page, &series);) {
        for (size_t i = 0; fabs(series.value) < absurd_from && i < metric_name_count; i++) {
            if (!is_named(series.name, metric_names[i].name) || repeats_another_rank(&series))
                continue;
            add_to(&rows[i].all, series.value);
            /* Triton counts each step of an ensemble as a request to a model of its own. */
            char label[256];
            bool has_model = prometheus_label(&series, "model", label, sizeof label);
            bool is_ours = model && !strcmp(label, model);
            names_models |= has_model;
            names_ours |= is_ours;
            if (is_ours || !has_model)
                add_to(&rows[i].ours, series.value);
        }
    }
    *metrics = (struct page_metrics){.is_for_other_models = names_models && !names_ours};
    for (enum metric metric = 0; metric < METRIC_KINDS; metric++)
        metrics->values[metric] = NAN;
    for (size_t i = 0; i < metric_name_count; i++) {
        const struct metric_name *row = &metric_names[i];
        struct sum sum = names_ours ? rows[i].ours : rows[i].all;
        if (sum.series == 0 || metrics->names[row->metric])
            continue;
        bool averaged = metric_specs[row->metric].kind == AVERAGED_GAUGE;
        metrics->values[row->metric] = sum.total * row->scale / (averaged ? sum.series : 1);
        metrics->names[row->metric] = row->name;
        metrics->has_any = true;
    }
    free(rows);
}
