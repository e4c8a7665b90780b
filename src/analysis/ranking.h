/* Which of several configurations is best on one workload, over all of its loads. */
#pragma once

#include "analysis/frontier.h"
#include "analysis/load_ranking.h"

struct ranking {
    /* From the lowest; some may have a single entry. Searches have only one. */
    struct load_ranking *loads;
    size_t load_count;
    /* A winner wins at some load, and at least ties at every other that has a result. */
    enum ranking_outcome outcome;
    const struct load_ranking
        *deciding; /* the highest load with that outcome; NULL if none is shared */
    const struct load_ranking *exception; /* in a split: where the winner of `deciding` fails */
    struct frontier frontier; /* of the sound loads within any SLO; the owners are indexes */
};

/* It borrows the configurations, which must have had the same workload. */
struct ranking ranking_of(const struct configuration *configurations, size_t count);
/* NULL if it has no entry there. */
const struct ranking_entry *load_ranking_entry(const struct load_ranking *at_load,
                                               const struct configuration *configuration);
void ranking_fini(struct ranking *ranking);
