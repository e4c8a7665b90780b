#include "analysis/deciding.h"

enum figure deciding_figure(const struct summary *point) {
    if (slo_is_set(&point->goodput.slo))
        return FIGURE_GOOD_REQUESTS_PER_S;
    return load_is_open(point->spec.kind) ? FIGURE_E2E : point->throughput;
}
