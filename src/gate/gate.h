/* Holds a run against a baseline. docs/gating.md has the rules. */
#pragma once

#include "gate/comparison.h"
#include "gate/result_set.h"
#include "gate/rules.h"

struct gate {
    const json_t *baseline;  /* the figures of one platform */
    const char *platform;    /* or NULL */
    bool matches_by_name;    /* a baseline file's cases do; two lone results pair up regardless */
    struct rule_texts texts; /* they win over those that a run saved */
    const char *only_cases;  /* a comma list, or NULL */
};

struct gate gate_for(const struct result_set *set, const json_t *baseline, const char *platform,
                     struct rule_texts texts);
/* The baseline's counterpart of a run's case, or NULL. */
const json_t *gate_case(const struct gate *gate, const char *name, struct error *err);
/* Whether a run that is yet to be measured can be compared. `names` are those of all its cases.
 * With `planned`, its server is not up yet either. */
bool gate_admits(const struct gate *gate, const json_t *figures, const json_t *names, bool planned,
                 struct error *err);
/* With `whole`, a case of the baseline that the run lacks is refused. */
struct comparison *gate_compare(const struct gate *gate, const json_t *figures, bool whole);

/* A run of one case that can measure more. */
struct gate_runner {
    json_t *(*figures)(void *context); /* so far; the caller releases them */
    /* Measures each of the points once more. `labels` is an object, with them as its keys. */
    bool (*repeat)(void *context, const json_t *labels, struct error *err);
    void *context;
};

/* Compares, and while any point is doubtful, measures it `repeats` times more, up to `most` in all.
 * NULL if a measurement fails. */
struct comparison *gate_settle(const struct gate *gate, const struct gate_runner *runner,
                               size_t repeats, size_t most, struct error *err);
