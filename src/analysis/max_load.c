#include "analysis/max_load.h"

#include <math.h>

enum { MOST_STEPS = 24 };
static const double precision = 1.05, least_shortfall = 0.02, lowest_rate_per_s = 1.0 / 16;

const char *load_limit_name(enum load_limit limit) {
    static const char *const names[] = {"slo", "failures", "overload", "client", "range", NULL};
    return names[limit];
}

enum load_limit step_limit(const struct summary *step, double attainment) {
    bool is_invalid = summary_is_invalid(step), misses = !(step->goodput.attainment >= attainment);
    if (step->failures[OUTCOME_CLIENT].count)
        return LIMIT_CLIENT;
    if (step->whole.measured.failed || step->ending == ENDING_REFUSED ||
        step->ending == ENDING_SERVER_LOST)
        return LIMIT_FAILURES;
    if (is_invalid && findings_contain(&step->findings, CHECK_CLIENT_OVERLOADED))
        return LIMIT_CLIENT;
    /* A loose SLO can hold for one step on a queue that would grow without end. */
    bool falls_behind =
        step->wait_slope > least_shortfall &&
        step->rates.achieved_per_s < (1 - least_shortfall) * step->rates.offered_per_s;
    if (step->overloaded || (falls_behind && !misses))
        return LIMIT_OVERLOAD;
    if (misses)
        return LIMIT_SLO;
    return is_invalid ? LIMIT_FAILURES : LIMIT_NONE;
}

int64_t max_load_fewest_requests(double attainment) {
    const double misses_allowed = 15, fewest = 300, most = 3000;
    return llround(fmax(fewest, fmin(misses_allowed / (1 - attainment), most)));
}

/* One stall of this machine says nothing about the server, so that step is tried again. */
static bool is_hiccup(const struct summary *steps, size_t index, double attainment) {
    if (step_limit(&steps[index], attainment) != LIMIT_CLIENT)
        return false;
    for (size_t i = 0; i < index; i++)
        if (steps[i].spec.load == steps[index].spec.load &&
            step_limit(&steps[i], attainment) == LIMIT_CLIENT)
            return false;
    return true;
}

static double tidy(double load, bool is_rate) {
    double scale = is_rate ? pow(10, 2 - floor(log10(load))) : 1;
    return round(load * scale) / scale;
}

/* Small loads are cheap to overshoot. With these factors, twelve steps reach 4,096 to within 5%. */
static double next_load(const struct max_load *max, const struct search_limits *limits) {
    double low = max->held ? max->held->spec.load : 0,
           high = max->failed ? max->failed->spec.load : 0;
    if (!max->held) {
        /* A lower rate helps only if requests were getting in each other's way. */
        bool may_descend = max->failed && limits->is_rate && limits->lowest == 0 &&
                           high > lowest_rate_per_s && max->failed->concurrency.peak > 1 &&
                           max->limit != LIMIT_CLIENT;
        return may_descend ? high / 4 : 0;
    }
    if (!max->failed && low < limits->highest)
        return fmin(limits->highest, low * (low < 64 ? 8 : 4));
    double middle = max->failed ? tidy(sqrt(low * high), limits->is_rate) : low;
    if (high > low * precision && middle > low && middle < high)
        return middle;
    return max->is_confirmed ? 0 : low;
}

struct max_load max_load_of(const struct summary *steps, size_t count,
                            const struct search_limits *limits) {
    struct max_load max = {.limit = LIMIT_RANGE, .next = limits->lowest > 0 ? limits->lowest : 1};
    for (size_t i = 0; i < count; i++) {
        enum load_limit limit = step_limit(&steps[i], limits->attainment);
        if (limit != LIMIT_NONE && !is_hiccup(steps, i, limits->attainment) &&
            (!max.failed || steps[i].spec.load < max.failed->spec.load)) {
            max.failed = &steps[i];
            max.limit = limit;
        }
    }
    for (const struct summary *step = steps; step < steps + count; step++) {
        if (step_limit(step, limits->attainment) != LIMIT_NONE ||
            (max.failed && step->spec.load >= max.failed->spec.load) ||
            (max.held && step->spec.load < max.held->spec.load))
            continue;
        max.is_confirmed = max.held && max.held->spec.load == step->spec.load;
        max.held = step;
    }
    if (count >= MOST_STEPS)
        max.next = 0;
    else if (count)
        max.next = is_hiccup(steps, count - 1, limits->attainment) ? steps[count - 1].spec.load
                                                                   : next_load(&max, limits);
    return max;
}
