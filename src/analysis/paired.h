/* The ratio of two servers' figures, from rounds in which they were measured in turn, and when it
 * may be looked at. docs/ab.md has the method. */
#pragma once

#include "analysis/interval.h"

enum side { SIDE_A, SIDE_B, SIDES };

static inline enum side other_side(enum side side) { return side == SIDE_A ? SIDE_B : SIDE_A; }

static inline const char *side_name(enum side side) { return side == SIDE_A ? "A" : "B"; }

/* One round's value of a figure on each side. Neither side's mean is below 0. */
struct paired_round {
    double values[SIDES];
};

struct paired_change {
    double means[SIDES];
    double share;             /* B / A - 1; infinite if only A is 0 */
    struct interval interval; /* of the share; unknown with under two rounds */
};

/* The interval misses the truth with this `chance`. */
struct paired_change paired_change_of(const struct paired_round *rounds, size_t count,
                                      double chance);

/* Every look at the rounds so far is a chance for noise to pass as a result, so there are few, and
 * they share one allowance. The last look, at the end of the budget, has an allowance of its own.
 */
enum { PAIRED_MOST_ROUNDS = 100 };
#define PAIRED_LAST_CHANCE 0.0075
/* What a look after so many rounds may spend; 0 if none is due. */
double paired_early_chance(size_t rounds);
