/* One vocabulary for the engines' Prometheus metrics, old names and new. Data only. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* X(code, column in server_metrics.csv, how series combine). Times are in seconds. A timer is two
 * entries, its sum and then its count. */
#define METRIC_TIMER(X, code, name) \
    X(code##_S, name "_seconds_sum", COUNTER) X(code##_COUNT, name "_seconds_count", COUNTER)
#define METRICS(X)                                        \
    METRIC_TIMER(X, E2E, "e2e")                           \
    METRIC_TIMER(X, TTFT, "ttft")                         \
    METRIC_TIMER(X, QUEUE, "queue")                       \
    METRIC_TIMER(X, PREFILL, "prefill")                   \
    METRIC_TIMER(X, DECODE, "decode")                     \
    METRIC_TIMER(X, GAP, "token_gap")                     \
    METRIC_TIMER(X, TRITON_REQUEST, "triton_request")     \
    METRIC_TIMER(X, TRITON_QUEUE, "triton_queue")         \
    X(INPUT_TOKENS, "input_tokens", COUNTER)              \
    X(OUTPUT_TOKENS, "output_tokens", COUNTER)            \
    X(CACHED_TOKENS, "cached_tokens", COUNTER)            \
    X(CACHE_QUERIES, "cache_queried_tokens", COUNTER)     \
    X(PREEMPTIONS, "preemptions", COUNTER)                \
    X(DRAFTS, "drafts", COUNTER)                          \
    X(DRAFTED_TOKENS, "drafted_tokens", COUNTER)          \
    X(ACCEPTED_TOKENS, "accepted_tokens", COUNTER)        \
    X(RUNNING, "running", SUMMED_GAUGE)                   \
    X(WAITING, "waiting", SUMMED_GAUGE)                   \
    X(KV_USE, "kv_cache_use", AVERAGED_GAUGE)             \
    X(ACCEPTANCE_RATE, "acceptance_rate", AVERAGED_GAUGE) \
    X(ACCEPTANCE_LENGTH, "acceptance_length", AVERAGED_GAUGE)

#define METRIC_CODE(code, column, kind) METRIC_##code,
enum metric { METRICS(METRIC_CODE) METRIC_KINDS };
#undef METRIC_CODE

enum metric_kind { COUNTER, SUMMED_GAUGE, AVERAGED_GAUGE };

struct metric_spec {
    const char *column;
    enum metric_kind kind;
};

extern const struct metric_spec metric_specs[METRIC_KINDS];

struct metric_name {
    const char *name;
    enum metric metric;
    bool includes_waiting; /* of a gauge of running requests */
    double scale;
};

/* Where a page has several names for one metric, the earliest here is used. */
extern const struct metric_name metric_names[];
extern const size_t metric_name_count;
