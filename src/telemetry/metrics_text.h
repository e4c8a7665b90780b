/* Maps one engine's Prometheus text to our metrics, by the series' names alone. */
#pragma once

#include "base/buf.h"
#include "engines/metric_names.h"

struct page_metrics {
    double values[METRIC_KINDS];     /* NaN if absent */
    const char *names[METRIC_KINDS]; /* NULL if absent */
    bool has_any;
    bool is_for_other_models; /* its series name models, and never ours */
};

/* `model` may be NULL. */
void metrics_text_read(struct span page, const char *model, struct page_metrics *metrics);
