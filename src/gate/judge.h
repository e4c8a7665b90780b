/* The verdict on each figure of two cases that are alike. */
#pragma once

#include "gate/comparison.h"
#include "gate/rules.h"

struct judge {
    struct rules rules;
    enum definitions definitions;
    bool is_flattered;    /* the run looks better than the server is, so no gain counts */
    bool is_own_baseline; /* it was recorded from this run, so no slowdown can hide between them */
    size_t comparisons;   /* in the whole gate, since each is a chance of a false alarm */
};

/* Whether the rules gate the metric, where a point has it. */
bool judge_wants(const struct judge *judge, const struct figure_column *metric, bool has_output);
enum verdict judge_verdict(const struct judge *judge, const struct figure_column *metric,
                           struct change change);
/* How many figures of the baseline's case are gated. */
size_t judge_count(const struct judge *judge, const json_t *baseline);
/* Whether the baseline's case has what the rules pick, and anything at all to gate. */
bool judge_can_gate(const struct judge *judge, const json_t *baseline, struct error *err);
bool judge_case(const struct judge *judge, const char *name, const json_t *baseline,
                const json_t *run, struct comparison *comparison, struct error *err);
