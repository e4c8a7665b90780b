#include "analysis/sizing.h"

#include <stddef.h>

/* So that 0.9 over 0.3 is three replicas. */
static double rounded_up(double count) { return ceil(count * (1 - 1e-12)); }

/* `from` is the figure that it was computed from, whose reason comes first. */
static struct sizing_figure figure_of(double value, struct sizing_figure from, const char *reason,
                                      const char *usual_reason) {
    if (from.reason)
        return from;
    if (isfinite(value))
        return (struct sizing_figure){value, NULL};
    return (struct sizing_figure){NAN, reason ? reason : usual_reason};
}

static struct sizing_figure cost_per_million(const struct sizing *sizing, double tokens,
                                             const char *reason) {
    double tokens_per_hour = 3600 * sizing->target_per_s * tokens;
    return figure_of(1e6 * sizing->cost_per_hour.value / tokens_per_hour, sizing->cost_per_hour,
                     NULL, reason);
}

struct sizing sizing_of(const struct sizing_basis *basis, double target_per_s) {
    struct sizing sizing = {.basis = *basis, .target_per_s = target_per_s};
    double exact = basis->capacity_per_s > 0 ? target_per_s / basis->capacity_per_s : NAN;
    double replicas = exact > 0 ? fmax(rounded_up(exact), (double)basis->fewest_replicas) : NAN;
    sizing.load_share = exact / replicas;
    sizing.replicas = figure_of(replicas, (struct sizing_figure){0}, basis->no_capacity,
                                "a replica's capacity has no lower bound");
    sizing.gpus = figure_of(rounded_up(replicas * basis->gpus), sizing.replicas, basis->no_gpus,
                            "no meter showed the GPUs; give --gpu-count");
    sizing.cost_per_hour = figure_of(sizing.gpus.value * basis->gpu_hour_price, sizing.gpus, NULL,
                                     "there is no price; give --gpu-hour-price");
    sizing.cost_per_million_output =
        cost_per_million(&sizing, basis->output_tokens, "no output tokens were counted");
    sizing.cost_per_million_total = cost_per_million(
        &sizing, basis->input_tokens + basis->output_tokens, "the tokens were not counted");
    sizing.power_w = figure_of(replicas * basis->power_w, sizing.replicas, basis->no_power,
                               "no meter measured the GPUs");
    return sizing;
}

/* No rate above 0 keeps every random arrival from waiting. */
static double share_that_may_wait(double attainment) { return fmax(1 - attainment, 0.001); }

/* Erlang's C formula: the share of random arrivals that find every place taken. */
static double share_that_waits(int64_t places, double mean_busy) {
    double blocked = 1;
    for (int64_t i = 1; i <= places; i++)
        blocked = mean_busy * blocked / ((double)i + mean_busy * blocked);
    return blocked / (1 - mean_busy / (double)places * (1 - blocked));
}

/* Each arrival is taken to stay as long as in the full loop, although it is quicker among fewer. */
double sizing_rate_of_closed_loop(int64_t streams, double finished_per_s, double attainment) {
    double allowed = share_that_may_wait(attainment), low = 0, high = 1;
    for (int i = 0; i < 30; i++) {
        double share = (low + high) / 2;
        *(share_that_waits(streams, share * (double)streams) <= allowed ? &low : &high) = share;
    }
    return streams > 0 ? low * finished_per_s : NAN;
}

/* Kingman's bound on the waits of an M/D/1 queue, or the rate at which few arrivals wait at all. */
double sizing_rate_of_prefills(double prefill_s, double slack_s, double attainment) {
    double allowed = share_that_may_wait(attainment), decay_per_s = -log(allowed) / slack_s;
    return fmax(slack_s > 0 ? decay_per_s / expm1(decay_per_s * prefill_s) : 0,
                allowed / prefill_s);
}
