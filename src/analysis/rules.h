/* What the user says about how points are to be judged and priced. */
#pragma once

#include "analysis/slo.h"

struct point_rules {
    double max_error_rate;
    struct slo slo;
    int64_t gpu_count;     /* 0 for as many as are charged */
    double gpu_hour_price; /* may be NaN */
    double target_per_s;   /* that a fleet is sized for; 0 for none */
    double attainment;     /* the share of requests that must meet the SLO */
};
