#include "analysis/plateau.h"

static const double least_growth = 1.05, widest_plateau = 1.1;

void plateau_add(struct plateau *plateau, const struct summary *step) {
    /* If the server gives no token counts, requests per second stand in. */
    enum figure figure =
        summary_figure(step, step->throughput) > 0 ? step->throughput : FIGURE_REQUESTS_PER_S;
    double speed = summary_figure(step, figure), best = plateau->best_speed;
    struct interval interval = summary_interval(step, figure, STAT_MEAN);
    bool is_steady = !findings_contain(&step->findings, CHECK_DRIFT) &&
                     !findings_contain(&step->findings, CHECK_LATENCY_SPIKE);
    plateau->flat_steps = speed > least_growth * best ? 0 : plateau->flat_steps + 1;
    /* A fall is no plateau: something may have held the server up for this one step. */
    plateau->is_sure = plateau->flat_steps && is_steady && interval.high < best * widest_plateau &&
                       interval.low > best / widest_plateau;
    plateau->best_speed = fmax(best, speed);
}
