#include "load/population.h"

enum { ROUND_REQUESTS = 24, MOST_ROUNDS = 10, FRUITLESS_ROUNDS_TO_GIVE_UP = 2 };

static const double patience_s = 10, tolerance = 0.04;

void population_begin_round(struct population *population, int64_t now_ns) {
    population->since_ns = population->since_ns ? population->since_ns : now_ns;
    population->round_start_ns = now_ns;
    population->finished = population->latencies_s = population->paced_latencies_s = 0;
}

void population_note(struct population *population, const struct joining *joining,
                     const struct request_record *request) {
    if (request->outcome != OUTCOME_OK || request->start_ns < population->round_start_ns)
        return;
    population->finished++;
    population->latencies_s += ns_to_s(request->done_ns - request->start_ns);
    population->paced_latencies_s += pace_latency_s(joining->pace, request->asked_output_tokens);
}

/* A queue takes about a cycle of every session to build up. */
static bool is_long_enough(const struct population *population, const struct joining *joining,
                           int64_t in_flight, int64_t now_ns) {
    double elapsed_s = ns_to_s(now_ns - population->round_start_ns);
    if (!population->finished)
        return !in_flight && elapsed_s >= fmax(patience_s, joining->cycle_s);
    double latency_s = population->latencies_s / population->finished;
    return elapsed_s >= joining->cycle_s - joining->latency_s + 3 * latency_s &&
           (population->finished >= ROUND_REQUESTS || elapsed_s >= patience_s);
}

/* A server that is at its limit finishes no more sessions for being given more. */
static void judge_capacity(struct population *population, double live, double per_s) {
    const double least_growth = 1.15, least_yield = 0.25;
    double growth = live / fmax(population->best_live, 1) - 1;
    if (per_s > population->best_per_s * (1 + least_yield * fmax(growth, 0))) {
        population->best_per_s = per_s;
        population->best_live = live;
        population->fruitless_rounds = 0;
    } else if (live >= least_growth * population->best_live) {
        population->fruitless_rounds++;
    }
    population->is_overloaded = population->fruitless_rounds >= FRUITLESS_ROUNDS_TO_GIVE_UP;
}

int64_t population_review(struct population *population, struct joining *joining, int64_t live,
                          int64_t in_flight, int64_t now_ns) {
    if (population->is_settled || !is_long_enough(population, joining, in_flight, now_ns))
        return 0;
    double scale =
        population->finished ? population->latencies_s / population->paced_latencies_s : 1;
    joining_set_pace(
        joining, (struct pace){scale * joining->pace.first_token_s, scale * joining->pace.token_s});
    double wanted = population->rate_per_s * joining->session_s, missing = wanted - (double)live;
    /* Arrivals and endings move the number by chance, the more so as sessions turn over. */
    double by_chance =
        sqrt(wanted * fmin(2 * ns_to_s(now_ns - population->since_ns) / joining->session_s, 1));
    bool is_short = missing > 1 + tolerance * wanted + by_chance;
    if (is_short)
        judge_capacity(population, (double)live, (double)live / joining->session_s);
    population->is_settled =
        !is_short || population->is_overloaded || ++population->rounds == MOST_ROUNDS;
    population_begin_round(population, now_ns);
    return population->is_settled ? 0 : llround(fmin(missing, fmax((double)live, 8)));
}
