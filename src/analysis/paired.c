#include "analysis/paired.h"

#include "analysis/stats.h"
#include "base/memory.h"

/* Two copies of one server differ by a little, however long they are measured. */
static const double least_margin = 0.005;

/* A contrast is (B - A) / (B + A). Unlike the ratio, it treats the sides alike, and allows a 0. */
static double share_of_contrast(double contrast) {
    return contrast >= 1 ? INFINITY : fmax(2 * contrast / (1 - contrast), -1);
}

struct paired_change paired_change_of(const struct paired_round *rounds, size_t count,
                                      double chance) {
    struct paired_change change = {.share = NAN, .interval = NO_INTERVAL};
    for (enum side side = 0; side < SIDES; side++) {
        double sum = 0;
        for (size_t i = 0; i < count; i++)
            sum += rounds[i].values[side];
        change.means[side] = ratio(sum, (double)count);
    }
    double both = change.means[SIDE_A] + change.means[SIDE_B], squares = 0;
    double contrast = ratio(change.means[SIDE_B] - change.means[SIDE_A], both);
    if (isnan(contrast))
        return change;
    change.share = share_of_contrast(contrast);
    if (count < 2)
        return change;
    for (size_t i = 0; i < count; i++) {
        const double *values = rounds[i].values;
        squares +=
            pow(values[SIDE_B] - values[SIDE_A] - contrast * (values[SIDE_A] + values[SIDE_B]), 2);
    }
    double error = sqrt(squares / (double)(count * (count - 1))) / both;
    double margin =
        combined_error(student_t_above((int64_t)count - 1, chance / 2) * error, least_margin / 2);
    change.interval = (struct interval){share_of_contrast(contrast - margin),
                                        share_of_contrast(contrast + margin)};
    return change;
}

double paired_early_chance(size_t rounds) {
    static const size_t looks[] = {3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 80};
    const size_t look_count = COUNT_OF(looks);
    const double allowance = 0.01;
    for (size_t i = 0; i < look_count; i++)
        if (looks[i] == rounds)
            return allowance / (double)look_count;
    return 0;
}
