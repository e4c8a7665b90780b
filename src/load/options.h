/* What the user says about when requests are sent, and for how long. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/lists.h"
#include "recording/records.h"

/* "200", "10x" (per stream) or "30s". */
struct amount {
    bool given, per_stream;
    int64_t count, duration_ns;
};

struct load_options {
    enum load_kind kind;
    /* With no list, concurrency doubles until throughput stops growing. */
    struct number_list concurrency, batch, rate, speed;
    struct rate_plan rate_plan;
    struct number_list plan_mean; /* one item: the load that stands for the rate plan */
    const char *find_max;         /* NULL unless it is a search; then the name of `kind` */
    double arrival_shape, cancel_share;
    bool exact_rate;
    int64_t max_concurrency;
    struct amount requests, warmup;
    int64_t rounds, duration_ns, repeats, warmup_batch;
    enum window_kind window_kind;
    enum start_kind start; /* together, unless the window is steady */
    double precision;
    int64_t budget_ns; /* of the whole run; 0 for none */
    int64_t workers;
};
