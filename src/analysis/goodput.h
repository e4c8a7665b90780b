/* How much of a point's work kept to an SLO. */
#pragma once

#include "analysis/slo.h"
#include "analysis/throughput.h"

struct goodput {
    struct slo slo;
    int64_t good;                 /* measured requests that succeeded within every limit */
    int64_t missed[FIGURE_COUNT]; /* by term: those that succeeded over its limit */
    double attainment;            /* of all measured requests, failed and cancelled ones too */
    struct work work;
};

struct goodput goodput_of(const struct point_recording *point, const struct slo *slo,
                          bool overloaded);
/* Rounded down to a tenth, so that a near miss never reads as the target. */
double goodput_percent(const struct goodput *goodput);
/* A request_filter, whose context is the SLO. */
bool goodput_is_good(const struct request_record *request, const void *slo);
