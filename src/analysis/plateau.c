#include "analysis/plateau.h"

#include "analysis/curve.h"

static const double least_growth = 1.05, least_crowding = 1.3;

void plateau_add(struct plateau *plateau, const struct summary *step) {
    /* If the server gives no token counts, requests per second stand in. */
    enum figure figure =
        summary_figure(step, step->throughput) > 0 ? step->throughput : FIGURE_REQUESTS_PER_S;
    double speed = summary_figure(step, figure);
    /* A few sessions may happen to be pausing, which says nothing of the server. */
    bool is_busier = !point_spec_has_sessions(&step->spec) ||
                     step->concurrency.mean > fmax(1, least_crowding * plateau->in_flight);
    plateau->flat_steps =
        speed > least_growth * plateau->best_speed || !is_busier ? 0 : plateau->flat_steps + 1;
    plateau->in_flight = step->concurrency.mean;
    plateau->is_recovering = plateau_has_fallen(plateau) && speed > least_growth * plateau->speed;
    plateau->speed = speed;
    plateau->best_speed = fmax(plateau->best_speed, speed);
}

bool plateau_has_fallen(const struct plateau *plateau) {
    return plateau->speed < (1 - KNEE_SHARE) * plateau->best_speed;
}
