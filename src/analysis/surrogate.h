/* Guesses a figure of every setting from those of a few: a Gaussian process, in which two settings
 * are the more alike the less they differ in the variables that matter. How much each variable
 * matters is itself uncertain, so a guess is the mixture of several plausible fits. */
#pragma once

#include "analysis/space.h"

struct observation {
    size_t setting;
    double value;
};

struct guess {
    double mean, deviation;
};

/* `noise` is the standard deviation of one observation, and `spread` about that among settings.
 * There must be an observation. Returns a guess for each setting, which the caller frees. */
struct guess *surrogate_guesses(const struct space *space, const struct observation *observations,
                                size_t count, double noise, double spread);
/* The chance that the true value is above `bar`. */
double guess_chance_above(struct guess guess, double bar);
/* The mean of how far the true value is above `bar`, with 0 for any below it. */
double guess_expected_excess(struct guess guess, double bar);
