#include "gate/change.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/stats.h"
#include "base/memory.h"

/* The chance that noise alone takes any of the comparisons beyond one end of its interval. */
static const double false_alarm_chance = 0.01;

double change_mean_of(const json_t *values) {
    size_t count = json_array_size(values);
    double *numbers = alloc_zeroed(count + 1, sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = json_number_value(json_array_get(values, i));
    double mean = mean_of_repeats(numbers, count);
    free(numbers);
    return mean;
}

static double relative_squares(const json_t *values, double mean) {
    double squares = 0;
    for (size_t i = 0; mean > 0 && i < json_array_size(values); i++)
        squares += pow(json_number_value(json_array_get(values, i)) / mean - 1, 2);
    return squares;
}

/* Student's t on the ratio. Noise grows with a figure, so both sides pool their relative spread,
 * which also serves where one side has a single repeat. */
struct change change_of(const json_t *baseline, const json_t *measured, size_t comparisons) {
    struct change change = {.baseline = change_mean_of(baseline),
                            .measured = change_mean_of(measured),
                            .baseline_repeats = json_array_size(baseline),
                            .repeats = json_array_size(measured),
                            .low = NAN,
                            .high = NAN};
    double factor = change.measured == change.baseline ? 1 : change.measured / change.baseline;
    change.share = factor - 1;
    size_t degrees = change.baseline_repeats + change.repeats - 2;
    if (!degrees)
        return change;
    double variance = (relative_squares(baseline, change.baseline) +
                       relative_squares(measured, change.measured)) /
                      (double)degrees;
    double margin =
        student_t_above((int64_t)degrees, false_alarm_chance / (double)comparisons) *
        sqrt(variance / (double)change.baseline_repeats + variance / (double)change.repeats);
    change.low = factor * exp(-margin) - 1;
    change.high = factor * exp(margin) - 1;
    return change;
}

bool change_is_beyond_noise(const struct change *change) {
    return !(change->low <= 0 && change->high >= 0);
}

bool change_exceeds(const struct change *change, int sign, double share) {
    const double rounding = 1e-12;
    return sign * change->share > share + rounding;
}
