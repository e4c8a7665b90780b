/* The figures that can be gated. */
#pragma once

#include "base/buf.h"

/* Whose rules a file's figures follow. */
enum definitions { BY_LLMDYNO, BY_MEGATRON, BY_VLLM };

struct gate_metric {
    const char *name, *group;
    bool is_default;
    double floor;            /* a change this small, in its unit, passes */
    const char *result_path; /* in a point of result.json, if it is not the name */
    const char *vllm_key;
};

enum { GATE_METRIC_COUNT = 29 };
extern const struct gate_metric gate_metrics[GATE_METRIC_COUNT];

const char *definitions_name(enum definitions definitions);
const struct gate_metric *metric_named(const char *name);
bool metric_is_megatrons(const struct gate_metric *metric);
bool metric_rises_when_better(const struct gate_metric *metric);
/* How many requests a repeat needs before the figure is gated by default. */
int metric_fewest_samples(const struct gate_metric *metric);

enum match { MATCH_NONE, MATCH_GROUP, MATCH_EXACT };
/* "ttft" is a group; "ttft_ms.p99", "ttft.p99" and "TTFT_P99" are one figure. */
enum match metric_match(const struct gate_metric *metric, struct span selector);
