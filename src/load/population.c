#include "load/population.h"

enum { ROUND_REQUESTS = 24, MOST_ROUNDS = 10, FRUITLESS_ROUNDS_TO_GIVE_UP = 2 };
/* A round doubles the sessions at most, or adds this many. */
enum { LEAST_LIMIT_ON_ADDED = 8 };

static const double patience_s = 10, tolerance = 0.02;

void population_begin_round(struct population *population, int64_t now_ns) {
    population->round_start_ns = now_ns;
    population->finished = population->latencies_s = population->waits_s =
        population->later_tokens = 0;
}

void population_note(struct population *population, const struct request_record *request) {
    if (request->outcome != OUTCOME_OK)
        return;
    population->finished++;
    population->latencies_s += ns_to_s(request->done_ns - request->start_ns);
    population->waits_s += request->first_ns ? ns_to_s(request->first_ns - request->start_ns) : 0;
    population->later_tokens += request->asked_output_tokens - 1;
}

static struct pace pace_in_round(const struct population *population) {
    if (population->later_tokens == 0)
        return (struct pace){population->latencies_s / population->finished, 0};
    return (struct pace){fmax(population->waits_s / population->finished, 1e-6),
                         (population->latencies_s - population->waits_s) /
                             population->later_tokens};
}

/* A queue takes about a cycle of every session to build up. */
static bool is_long_enough(const struct population *population, const struct joinings *joinings,
                           int64_t in_flight, int64_t now_ns) {
    double elapsed_s = ns_to_s(now_ns - population->round_start_ns);
    if (population->finished == 0)
        return !in_flight && elapsed_s >= fmax(patience_s, joinings->cycle_s);
    double latency_s = population->latencies_s / population->finished;
    return elapsed_s >= joinings->cycle_s - joinings->latency_s + 3 * latency_s &&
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

int64_t population_review(struct population *population, struct joinings *joinings, int64_t live,
                          int64_t in_flight, int64_t now_ns) {
    if (population->is_settled || !is_long_enough(population, joinings, in_flight, now_ns))
        return 0;
    if (population->finished > 0)
        joinings_set_pace(joinings, pace_in_round(population));
    double wanted = population->rate_per_s * joinings->session_s;
    /* Arrivals close the gap too, within a session's time. */
    double missing = (wanted - population->expected) *
                     exp(-ns_to_s(now_ns - population->round_start_ns) / joinings->session_s);
    double added = round(fmin(fmax(missing, 0), fmax((double)live, LEAST_LIMIT_ON_ADDED)));
    bool is_short = missing > fmax(0.5, tolerance * wanted);
    if (is_short)
        judge_capacity(population, (double)live, (double)live / joinings->session_s);
    population->is_settled =
        !is_short || population->is_overloaded || ++population->rounds == MOST_ROUNDS;
    population->expected = wanted - missing + added;
    population_begin_round(population, now_ns);
    return population->is_settled ? 0 : (int64_t)added;
}
