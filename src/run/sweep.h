/* A plan's points, in order: for each repeat, for each pair of lengths, each load. */
#pragma once

#include "analysis/summary.h"
#include "plan/plan.h"

struct sweep {
    const struct plan *plan;
    int repeat;
    size_t pair, step;
    size_t *steps; /* how many loads each pair has; an open sweep finds out in its first repeat */
    double best_speed;
};

/* Refuses a load that needs more connections than may be open. */
bool sweep_init(struct sweep *sweep, const struct plan *plan, int64_t file_limit,
                struct error *err);
/* `previous` is the summary of the point before, or NULL. False when there are no more. */
bool sweep_next(struct sweep *sweep, const struct summary *previous, struct point_spec *spec);
/* 0 while an open sweep cannot tell. */
size_t sweep_point_count(const struct sweep *sweep);
void sweep_fini(struct sweep *sweep);
