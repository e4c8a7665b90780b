#include "analysis/frontier.h"

#include <stdlib.h>

void frontier_add(struct frontier *frontier, size_t owner, const struct repeats *load) {
    struct frontier_point point = {owner,
                                   load,
                                   load->points[0]->gpu_count,
                                   repeats_mean(load, FIGURE_DECODE_SPEED, STAT_MEAN),
                                   repeats_mean(load, FIGURE_OUTPUT_TOKENS_PER_S, STAT_MEAN),
                                   repeats_interval(load, FIGURE_DECODE_SPEED, STAT_MEAN),
                                   repeats_interval(load, FIGURE_OUTPUT_TOKENS_PER_S, STAT_MEAN),
                                   false};
    if (point.speed > 0 && point.throughput > 0)
        APPEND(frontier->points, frontier->count) = point;
}

static int compare_points(const void *one, const void *other) {
    const struct frontier_point *a = one, *b = other;
    double lead = a->speed != b->speed ? a->speed - b->speed : a->throughput - b->throughput;
    return (lead < 0) - (lead > 0);
}

void frontier_settle(struct frontier *frontier) {
    if (!frontier->count)
        return;
    struct frontier_point *points = frontier->points, *end = points + frontier->count;
    frontier->is_per_gpu = true;
    for (const struct frontier_point *point = points; point < end; point++)
        frontier->is_per_gpu &= point->gpus > 0;
    for (struct frontier_point *point = points; frontier->is_per_gpu && point < end; point++) {
        point->throughput /= point->gpus;
        point->throughput_interval.low /= point->gpus;
        point->throughput_interval.high /= point->gpus;
    }
    qsort(points, frontier->count, sizeof *points, compare_points);
    const struct frontier_point *last = NULL;
    for (struct frontier_point *point = points; point < end; point++) {
        point->is_on_frontier =
            !last || point->throughput > last->throughput || !compare_points(point, last);
        last = point->is_on_frontier ? point : last;
    }
}
