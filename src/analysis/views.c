#include "analysis/views.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static struct figure_column columns[VIEW_COUNT][MOST_COLUMNS + 1];

static bool is_shown(const struct figure_spec *spec, enum statistic statistic,
                     enum figure_view view) {
    if (view == IN_JSON || (view == IN_SLO && spec->slo.name))
        return statistic == STAT_MEAN;
    if (view == IN_INTERVALS && figure_is_distribution(spec))
        return statistic == STAT_MEAN || statistic_quantile(statistic) > 0;
    if (view == IN_INTERVALS)
        return statistic == STAT_MEAN && spec->interval;
    return spec->shown[view] & 1U << statistic;
}

static void add_columns(enum figure_view view, enum figure figure, size_t *count) {
    const struct figure_spec *spec = &figure_specs[figure];
    for (enum statistic statistic = 0; statistic < STAT_COUNT; statistic++) {
        if (!is_shown(spec, statistic, view))
            continue;
        struct figure_column *column = &columns[view][*count];
        *column = (struct figure_column){
            .spec = spec, .figure = figure, .statistic = statistic, .index = (*count)++};
        snprintf(column->path, sizeof column->path, figure_is_distribution(spec) ? "%s.%s" : "%s",
                 spec->key, statistic_name(statistic));
        const char *dot = strchr(spec->key, '.');
        column->name = dot ? column->path + (dot + 1 - spec->key) : column->path;
        if (spec->gate.name)
            column->name = spec->gate.name;
    }
}

static void list_columns(void) {
    for (enum figure_view view = 0; view < VIEW_COUNT; view++) {
        bool is_listed[FIGURE_COUNT] = {0};
        size_t count = 0;
        for (const enum figure *first = figures_first_in[view]; first && *first != FIGURE_COUNT;
             first++) {
            add_columns(view, *first, &count);
            is_listed[*first] = true;
        }
        for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
            if (!is_listed[figure])
                add_columns(view, figure, &count);
    }
}

const struct figure_column *view_columns(enum figure_view view) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_columns);
    return columns[view];
}
