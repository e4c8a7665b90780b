/* Where a figure changed over many runs: in a step, or by slow creep. docs/history.md has the
 * method. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    FEWEST_RUNS_AT_A_LEVEL = 3,
    FEWEST_RUNS_FOR_SHIFTS = 2 * FEWEST_RUNS_AT_A_LEVEL,
    STEP_REACH = 3 /* how many runs to either side a step's place is weighed against */
};

/* The chance of a false alarm that one command may spend on all of its series. */
#define SHIFTS_FALSE_ALARM_CHANCE 0.01

/* In deviations of the noise: chance does not put a run this far from its level. */
#define SHIFTS_SURE_DISTANCE 5

struct shift {
    enum { SHIFT_STEP, SHIFT_CREEP } kind;
    size_t first, last; /* the runs that a creep spans; of a step, both are its first changed run */
    double before, after;
    /* Of a step: how well each place from first - STEP_REACH on fits. It is 1 at `first`, and 0 for
     * a place that the data rule out. */
    double support[2 * STEP_REACH + 1];
    /* The same runs read the other way: a step as creep, or creep as a step. */
    struct rival_shift {
        double before, after;
        double margin; /* how much worse that fits, in squared deviations of the noise */
    } rival;
};

struct shifts {
    struct shift *items; /* in time order */
    size_t count;
    double *levels;      /* the fitted value of each run; NULL with too few runs */
    double noise;        /* from run to run, as a share; NaN with too few runs */
    double visible_step; /* as a share; a smaller one may go unseen */
    double correlation;  /* of the noise of neighbours; NaN with too few runs */
    double zero;         /* a level below this stands for values of 0, which have no logarithm */
    size_t unusual_end;  /* how many of the last runs are far from the level, too few for a step */
};

struct shift_rules {
    double floor;       /* a change within this, in the values' unit, is not reported */
    double chance;      /* this series' part of SHIFTS_FALSE_ALARM_CHANCE */
    double correlation; /* the least to assume, from what other figures show */
    /* NULL, or for each value whether other figures step there, so that less evidence will do. */
    const bool *is_suspected;
};

/* `values` are in time order. */
struct shifts shifts_find(const double *values, size_t count, struct shift_rules rules);
/* A fitted value as it is shown. */
static inline double shifts_level(const struct shifts *shifts, double fitted) {
    return fitted < shifts->zero ? 0 : fitted;
}

void shifts_fini(struct shifts *shifts);
