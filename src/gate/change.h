/* How one figure changed between two sets of repeats, and whether noise could explain that. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* One side's repeats of a figure. */
struct repeated {
    const json_t *values; /* a number or more */
    const json_t *draws;  /* of each value; NULL if every repeat sent the same */
};

struct change {
    double baseline, measured; /* means */
    size_t baseline_repeats, repeats;
    double share; /* measured / baseline - 1 */
    /* Bounds of the share, NaN with one repeat a side. The first pair holds for all of the gate's
     * comparisons at once. Each of the second holds at 95%, for this one alone. */
    double low, high, likely_low, likely_high;
};

#define UNKNOWN_CHANGE \
    ((struct change){.baseline = NAN, .measured = NAN, .share = NAN, .low = NAN, .high = NAN})

double change_mean_of(const json_t *values);
struct change change_of(struct repeated baseline, struct repeated measured, size_t comparisons);
/* The change if the measured values were `factor` times as large. */
struct change change_scaled(struct change change, double factor);
bool change_is_beyond_noise(const struct change *change);
/* Whether it rose (`sign` 1) or fell (-1) by more than `share`. Equality is within. */
bool change_exceeds(const struct change *change, int sign, double share);
/* Whether such a rise or fall cannot be ruled out at 95%. False if the noise is unknown. */
bool change_may_exceed(const struct change *change, int sign, double share);
