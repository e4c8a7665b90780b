/* The figures of InferenceX's AgentX scenario, by its definitions, and its limits. */
#pragma once

#include "analysis/figures.h"
#include "analysis/throughput.h"

#define AGENTX_MOST_FAILED_SHARE 0.1
#define AGENTX_MOST_OVERFLOW_SHARE 0.01
enum { AGENTX_LEAST_WINDOW_S = 900 };

/* The mean, and then percentiles. */
enum { AGENTX_STATISTICS = 5 };
enum agentx_row {
    AGENTX_TTFT,
    AGENTX_E2E,
    AGENTX_TPOT,
    AGENTX_SPEED,
    AGENTX_INTERACTIVITY,
    AGENTX_ROWS
};

struct agentx_row_spec {
    const char *key, *label;
    enum figure figure; /* in ms */
    bool is_inverse;    /* per second, of the same statistic, so that its p90 is a slow request's */
};

extern const struct agentx_row_spec agentx_rows[AGENTX_ROWS];
extern const char *const agentx_statistic_names[AGENTX_STATISTICS];

/* Of the measured requests. */
struct agentx {
    double rows[AGENTX_ROWS][AGENTX_STATISTICS];
    struct work work; /* of those that succeeded, from the first start to the last end */
    int64_t context_overflows;
};

struct agentx agentx_of(const struct point_recording *point);
