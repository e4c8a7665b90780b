/* Whether a sweep that doubles its load has gone past the knee. */
#pragma once

#include "analysis/summary.h"

/* Zeroed, it has seen no step. */
struct plateau {
    double best_speed;
    int flat_steps; /* in a row, up to the latest */
    bool is_sure;   /* the latest was flat beyond chance */
};

void plateau_add(struct plateau *plateau, const struct summary *step);

/* One flat step is enough only if it is precise and steady. */
static inline bool plateau_is_reached(const struct plateau *plateau) {
    return plateau->is_sure || plateau->flat_steps > 1;
}
