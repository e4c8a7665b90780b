/* Whether a sweep that doubles its load has gone past the knee. */
#pragma once

#include "analysis/summary.h"

/* Zeroed, it has seen no step. */
struct plateau {
    double speed, best_speed; /* the latest, and the highest */
    double in_flight;         /* the latest step's mean */
    int flat_steps;           /* in a row, up to the latest */
    bool is_recovering;       /* the latest rose after a fall */
};

void plateau_add(struct plateau *plateau, const struct summary *step);

bool plateau_has_fallen(const struct plateau *plateau);

/* One flat step is not enough: a server may gain again at a larger batch. */
static inline bool plateau_is_reached(const struct plateau *plateau) {
    return plateau->flat_steps > 1 && !plateau->is_recovering;
}
