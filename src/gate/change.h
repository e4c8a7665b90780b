/* How one figure changed between two sets of repeats, and whether noise could explain that. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct change {
    double baseline, measured; /* means */
    size_t baseline_repeats, repeats;
    double share;     /* measured / baseline - 1 */
    double low, high; /* of the share; NaN with one repeat a side */
};

double change_mean_of(const json_t *values);
/* Each list has a number or more. The interval holds for all `comparisons` at once. */
struct change change_of(const json_t *baseline, const json_t *measured, size_t comparisons);
bool change_is_beyond_noise(const struct change *change);
/* Whether it rose (`sign` 1) or fell (-1) by more than `share`. Equality is within. */
bool change_exceeds(const struct change *change, int sign, double share);
