/* A point's measured requests in batches, by the order of starting, and the intervals that follow.
 */
#pragma once

#include "analysis/figures.h"
#include "analysis/throughput.h"

/* Zeroed, it holds none. */
struct latency_sums {
    double count, sum_s, squares_s2;
};

/* A request's turn of its stream or session: its latency, and any pause that follows. */
double request_cycle_s(const struct point_spec *spec, const struct request_record *request);
void latency_sums_add(struct latency_sums *sums, double latency_s);
/* For requests that started over `span_s`. */
struct dependence dependence_of(const struct point_spec *spec, struct latency_sums cycles,
                                double span_s);

struct batching {
    const struct point_recording *point;
    int64_t starts_ns[MOST_BATCHES + 1]; /* of each batch, and then the end of the last */
    size_t count;
    int64_t requests;
    double concurrency; /* of the measured requests alone */
    struct dependence dependence;
    bool is_by_session; /* and not by the order of starting */
};

struct batching batching_of(const struct point_recording *point);
size_t batching_find(const struct batching *batching, const struct request_record *request);

/* Of the measured requests that succeeded and have a value, with the interval of each statistic.
 */
struct stats batching_stats(const struct batching *batching, const struct figure_spec *figure);

/* What a request adds to one sum and to another. NaN leaves it out. */
struct ratio_terms {
    double numerator, denominator;
};

/* One sum over the other, in the measured requests that succeeded. */
struct estimate
batching_ratio(const struct batching *batching,
               struct ratio_terms (*terms_of)(const struct request_record *request));
/* Of the gaps between outputs. */
struct stats batching_gap_stats(const struct batching *batching);

struct work_intervals {
    struct interval requests, input_tokens, output_tokens, audio_s; /* per second */
};

/* `work` is that of the window, by the requests that pass `counts`, which may be NULL. */
struct work_intervals batching_work(const struct batching *batching, const struct work *work,
                                    bool overloaded, request_filter *counts, const void *context);
/* Of the share of the measured requests that pass `counts`. */
struct interval batching_share(const struct batching *batching, request_filter *counts,
                               const void *context);
