/* Which figures are gated, and how tightly. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "gate/metrics.h"

/* As the options of these names give them. Any may be NULL. */
struct rule_texts {
    const char *gate, *tolerance, *max_gain, *allow_different;
};

struct rules {
    bool picks; /* otherwise the defaults are gated */
    enum match picked[MOST_COLUMNS];
    double tolerances[MOST_COLUMNS];
    double max_gain; /* NaN if not given */
    const char *allow_different;
};

/* On failure, `faulty` is the option at fault. */
bool rules_parse(struct rules *rules, const struct rule_texts *texts, const char **faulty,
                 struct error *err);
/* Whether --gate names the figure, or its group. */
bool rules_pick_figure(const struct rules *rules, enum figure figure);
/* Fills what `texts` lacks from the "plan" of a result. */
struct rule_texts rule_texts_or_saved(struct rule_texts texts, const json_t *plan);
/* Whether a name in --allow-different is this field's. It may have dashes, as its flag does. */
bool rules_name_field(struct span name, const char *field);
bool rules_allow(const char *allow_different, const char *field);
/* "model" for a class's "mix.rag.model"; any other field as it is. */
const char *rules_plain_field(const char *field);
