/* Configurations at one load, in order, and which of them differ beyond noise. docs/comparing.md
 * has the method. */
#pragma once

#include "analysis/curve.h"

/* One configuration's loads at one pair of lengths. */
struct configuration {
    const char *name;
    const struct result *result;
    const struct curve *curve;
    const char *flaw; /* why none of its loads can be ranked, as in "did not finish"; or NULL */
    enum answers_state answers; /* against those of the other configurations */
};

/* In the order of a ranking's entries. */
enum standing { STANDING_WINS, STANDING_TIES, STANDING_BEHIND, STANDING_SHORT, STANDING_UNRANKED };

/* As a share: 0.1 is 10% more. */
struct relative_change {
    double share;
    struct interval interval;
};

struct ranking_entry {
    const struct configuration *configuration;
    const struct repeats *load; /* NULL in a search in which no load held */
    double value;
    struct interval interval;
    enum standing standing;
    /* Why it is unranked, or how it fell short, as in "missed the SLO"; or NULL. */
    const char *reason;
    struct relative_change from_best; /* NaN for the best, and for those that are unranked */
};

/* From the least telling. Only a ranking over several loads can be split. */
enum ranking_outcome {
    RANKING_NO_COMMON_LOAD,
    RANKING_TOO_FEW, /* fewer than two could be ranked */
    RANKING_ALL_SHORT,
    RANKING_TIE,
    RANKING_WON,
    RANKING_SPLIT
};

struct load_ranking {
    const struct point_spec *spec;
    bool is_search;                /* so the values are the highest loads */
    enum figure figure;            /* otherwise */
    struct ranking_entry *entries; /* the best first. The owner frees them. */
    size_t count;
    enum ranking_outcome outcome;
    /* With a win or a tie: the next best, or the first that the best does not beat. */
    const struct ranking_entry *rival;
    struct relative_change lead; /* of the best, from its rival */
    double drift;                /* the deviation between equal runs that is allowed for */
};

/* NaN if unknown. */
double configuration_gpus(const struct configuration *configuration);
/* Why a load's figures cannot be held against another's, as in "is invalid"; or NULL. */
const char *load_flaw(const struct repeats *load);
bool load_ranking_prefers_more(const struct load_ranking *ranking);
/* Ranks the entries, of which only `configuration` and `load` are set. The chance of a false winner
 * is shared among `load_count` loads. */
void load_ranking_judge(struct load_ranking *ranking, size_t load_count);
