/* Arrivals and the test for overload, on a simulated clock. */
#include "base/clock.h"
#include "load/arrivals.h"
#include "load/backlog.h"
#include "sim/batcher.h"

#include "unit.h"

TEST(gaps_have_the_mean_and_spread_asked_for) {
    static const double shapes[] = {0.25, 1, 4, INFINITY};
    enum { ARRIVALS = 200000 };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct arrivals arrivals;
        arrivals_init(&arrivals, 300, shapes[i], 7, 0);
        double squares = 0;
        while (arrivals.number < ARRIVALS) {
            int64_t before_ns = arrivals.due_ns;
            arrivals_advance(&arrivals);
            squares += pow(ns_to_s(arrivals.due_ns - before_ns) * 300 - 1, 2);
        }
        assert_near(ARRIVALS / ns_to_s(arrivals.due_ns), 300, isinf(shapes[i]) ? 1e-6 : 4);
        assert_near(squares / ARRIVALS, 1 / shapes[i], 0.05 / shapes[i] + 1e-9);
    }
}

struct trial {
    struct backlog backlog;
    int64_t finished;
};

static void on_token(struct job *job, int64_t at_ns) {
    struct trial *trial = job->owner;
    (void)at_ns;
    trial->finished += job->generated == job->output_tokens;
}

/* Offers `load` times its capacity to the simulated engine. Returns when overload was called. */
static double seconds_until_overload(double load, double shape, int64_t slots, uint64_t seed) {
    enum { TOKENS = 50, SECONDS = 120 };
    struct cost_model costs = {.step_ns = 10 * NS_PER_MS,
                               .batch_ns_per_request = 400 * NS_PER_US,
                               .slots = slots,
                               .prefill_tokens_per_step = 2048};
    double capacity = (double)slots /
                      (TOKENS * ns_to_s(costs.step_ns + (slots - 1) * costs.batch_ns_per_request));
    struct trial trial = {0};
    struct batcher batcher;
    struct arrivals arrivals;
    struct random random = {seed};
    batcher_init(&batcher, &costs, on_token);
    arrivals_init(&arrivals, load * capacity, shape, seed, 1);
    struct job *jobs = alloc_zeroed((size_t)(3 * SECONDS * load * capacity), sizeof *jobs);
    int64_t now_ns = 1;
    while (now_ns < SECONDS * NS_PER_S) {
        for (; arrivals.due_ns <= now_ns; arrivals_advance(&arrivals)) {
            jobs[arrivals.number] =
                (struct job){.input_tokens = 1,
                             .owner = &trial,
                             .output_tokens = TOKENS / 2 + (int32_t)random_below(&random, TOKENS)};
            batcher_add(&batcher, &jobs[arrivals.number], now_ns);
        }
        struct backlog_mark mark = {now_ns, arrivals.number, trial.finished};
        if (backlog_detect_growth(&trial.backlog, mark, shape))
            break;
        now_ns = min_i64(batcher_advance(&batcher, now_ns), arrivals.due_ns);
    }
    free(jobs);
    return now_ns < SECONDS * NS_PER_S ? ns_to_s(now_ns) : INFINITY;
}

TEST(overload_is_called_only_where_there_is_one) {
    static const double shapes[] = {0.25, 1, INFINITY};
    static const int64_t slots[] = {4, 32, 256};
    for (uint64_t seed = 0; seed < 90; seed++) {
        double shape = shapes[seed % 3];
        int64_t slot_count = slots[seed / 3 % 3];
        assert_true(isinf(seconds_until_overload(0.5, shape, slot_count, seed)));
        assert_true(isinf(seconds_until_overload(0.85, shape, slot_count, seed)));
        assert_true(seconds_until_overload(3, shape, slot_count, seed) < 100);
    }
}

RUN_TESTS(CASE(gaps_have_the_mean_and_spread_asked_for),
          CASE(overload_is_called_only_where_there_is_one))
