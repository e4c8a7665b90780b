/* Log-normal lengths: what is drawn has the mean and the deviation that were asked for. */
#include "workload/tails.h"

#include "unit.h"

struct drawn {
    double mean, deviation;
};

static struct drawn draw_many(struct range range) {
    enum { DRAWS = 20000 };
    double sum = 0, squares = 0;
    for (int i = 0; i < DRAWS; i++) {
        int32_t tokens = range_quantile(range, (i + 0.5) / DRAWS);
        assert_in_range(tokens, range.min, range.max);
        sum += tokens;
        squares += (double)tokens * tokens;
    }
    return (struct drawn){sum / DRAWS, sqrt(squares / DRAWS - pow(sum / DRAWS, 2))};
}

TEST(draws_have_the_mean_and_the_deviation) {
    static const int32_t asked[][2] = {{512, 200}, {8000, 3000}, {20, 30}, {1000, 3000}, {900, 9}};
    for (size_t i = 0; i < COUNT_OF(asked); i++) {
        struct drawn drawn = draw_many(range_log_normal(asked[i][0], asked[i][1]));
        assert_near(drawn.mean, asked[i][0], 0.003 * asked[i][0]);
        assert_near(drawn.deviation, asked[i][1], 0.01 * asked[i][1]);
    }
    /* The median of a log-normal is its mean over sqrt(1 + cv^2). */
    assert_near(range_quantile(range_log_normal(512, 200), 0.5), 477, 2);
}

TEST(any_cut_keeps_the_mean) {
    struct random random = {7};
    for (int i = 0; i < 60; i++) {
        int32_t mean = 50 + (int32_t)random_below(&random, 9000);
        struct range whole =
            range_log_normal(mean, 1 + (int32_t)random_below(&random, 3 * (uint32_t)mean));
        struct range narrowest = range_narrowest(whole),
                     cut = range_within(whole, i % 3 ? narrowest.min : 0,
                                        i % 2 ? narrowest.max : whole.max);
        struct drawn drawn = draw_many(cut);
        assert_near(drawn.mean, mean, 0.003 * mean);
        assert_near(drawn.deviation, range_drawn_deviation(cut), 0.02 * drawn.deviation + 0.3);
    }
}

TEST(the_longest_conversation_fits_the_context) {
    struct lengths pair = {range_log_normal(500, 400), range_log_normal(100, 80)};
    struct workload_options options = {.lengths = {&pair, 1}, .turns = {3, .max = 3}};
    tails_fit_context(&options, 4096);
    assert_in_range(3 * (pair.input.max + pair.output.max), 4000, 4096);
    assert_near(draw_many(pair.input).mean, 500, 1);
}

RUN_TESTS(CASE(draws_have_the_mean_and_the_deviation), CASE(any_cut_keeps_the_mean),
          CASE(the_longest_conversation_fits_the_context))
