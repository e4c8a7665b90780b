/* How often the intervals of default points hold the truth, on a virtual clock.
 * `test_intervals 1000` runs that many trials of each load, and prints the table of
 * docs/precision.md. */
#include "analysis/curve.h"
#include "analysis/views.h"

#include "rig.h"

enum { ROWS = 60000, TRUTH_REQUESTS = ROWS };

struct load_case {
    const char *name;
    enum load_kind kind;
    double load;
    struct lengths lengths; /* an output of 0 is log-normal, with a mean of 128 and a sigma of 1 */
    const struct cost_model *costs;
};

/* Large steps and cheap prefill, as on a GPU; and small steps with few slots, full at 13 req/s. */
static const struct cost_model wide = {.step_ns = 12100 * NS_PER_US,
                                       .batch_ns_per_request = 100 * NS_PER_US,
                                       .prefill_ns_per_token = 40 * NS_PER_US,
                                       .prefill_tokens_per_step = 4096,
                                       .slots = 256,
                                       .noise = 0.03,
                                       .overhead_ns = 100 * NS_PER_US};
static const struct cost_model narrow = {.step_ns = 6200 * NS_PER_US,
                                         .batch_ns_per_request = 200 * NS_PER_US,
                                         .prefill_ns_per_token = 100 * NS_PER_US,
                                         .prefill_tokens_per_step = 2048,
                                         .slots = 64,
                                         .noise = 0.03,
                                         .overhead_ns = 100 * NS_PER_US};

#define FIXED                                  \
    {                                          \
        {512, .max = 512}, { 128, .max = 128 } \
    }
#define RANGES                                  \
    {                                           \
        {820, .max = 1024}, { 205, .max = 256 } \
    }
#define WIDE_RANGES                           \
    {                                         \
        {200, .max = 600}, { 64, .max = 192 } \
    }
#define LOG_NORMAL                         \
    {                                      \
        {400, .max = 400}, { 0, .max = 0 } \
    }

static const struct load_case scenarios[] = {
    {"1 stream, fixed", LOAD_CONCURRENCY, 1, FIXED, &wide},
    {"16 streams, fixed", LOAD_CONCURRENCY, 16, FIXED, &wide},
    {"64 streams, fixed", LOAD_CONCURRENCY, 64, FIXED, &wide},
    {"1 stream, ranges", LOAD_CONCURRENCY, 1, RANGES, &wide},
    {"4 streams, ranges", LOAD_CONCURRENCY, 4, RANGES, &wide},
    {"16 streams, ranges", LOAD_CONCURRENCY, 16, RANGES, &wide},
    {"64 streams, ranges", LOAD_CONCURRENCY, 64, RANGES, &wide},
    {"96 streams on 64 slots", LOAD_CONCURRENCY, 96, WIDE_RANGES, &narrow},
    {"1 stream, log-normal", LOAD_CONCURRENCY, 1, LOG_NORMAL, &wide},
    {"4 streams, log-normal", LOAD_CONCURRENCY, 4, LOG_NORMAL, &wide},
    {"32 streams, log-normal", LOAD_CONCURRENCY, 32, LOG_NORMAL, &wide},
    {"1 req/s, fixed", LOAD_RATE, 1, FIXED, &narrow},
    {"4 req/s, fixed", LOAD_RATE, 4, FIXED, &narrow},
    {"8 req/s, ranges", LOAD_RATE, 8, WIDE_RANGES, &narrow},
    {"10 req/s, ranges", LOAD_RATE, 10, WIDE_RANGES, &narrow},
    {"2 req/s, log-normal", LOAD_RATE, 2, LOG_NORMAL, &narrow},
    {"7 req/s, log-normal", LOAD_RATE, 7, LOG_NORMAL, &narrow},
};

static int trials = 30;
static const char *only = "";
static bool prints;

static int32_t rows[ROWS];

/* A default point, or with `requests` a long one. Each seed reads another part of the data set. */
static void run(struct rig *rig, const struct load_case *scenario, uint64_t seed,
                int64_t requests) {
    bool is_rate = scenario->kind == LOAD_RATE;
    *rig = (struct rig){.spec = {.kind = scenario->kind,
                                 .load = scenario->load,
                                 .lengths = scenario->lengths,
                                 .start = START_STAGGERED,
                                 .warmup = {.request_times = is_rate ? 1.5 : 0},
                                 .measure = {.requests = is_rate ? 10 : llround(scenario->load),
                                             .duration_ns = 5 * NS_PER_S,
                                             .precision = 0.02}},
                        .costs = *scenario->costs,
                        .settings = {.seed = seed},
                        .rules = {.attainment = 0.95, .gpu_hour_price = NAN},
                        .stop_ns = INT64_MAX / 2};
    rig->costs.seed = (int64_t)seed;
    slo_set_limit(&rig->rules.slo, span_of("tpot"), 20 * NS_PER_MS);
    if (requests)
        rig->spec.measure = (struct stage_length){.requests = requests};
    if (!scenario->lengths.output.max) {
        rig->row_count = requests ? ROWS : ROWS / 20;
        rig->row_output_tokens = requests ? rows : rows + seed * 7919 % (ROWS - rig->row_count);
    }
    rig_run(rig);
}

struct coverage {
    double held[MOST_COLUMNS], bounded[MOST_COLUMNS]; /* shares of the trials */
    double seconds, capped, e2e_error; /* means; the error is a share, with its sign */
};

static struct coverage coverage_of(const struct load_case *scenario) {
    struct coverage coverage = {0};
    struct rig truth, rig;
    run(&truth, scenario, 0, prints ? TRUTH_REQUESTS : TRUTH_REQUESTS / 10);
    for (int trial = 1; trial <= trials; trial++) {
        run(&rig, scenario, (uint64_t)trial, 0);
        coverage.seconds += ns_to_s(rig.point->end_ns - rig.point->start_ns) / trials;
        coverage.capped += (rig.point->cap != CAP_NONE) / (double)trials;
        FOR_EACH_COLUMN (column, IN_INTERVALS) {
            double value = summary_statistic(&truth.summary, column->figure, column->statistic);
            struct interval interval =
                summary_interval(&rig.summary, column->figure, column->statistic);
            coverage.held[column->index] +=
                !(interval.low > value || interval.high < value) / (double)trials;
            coverage.bounded[column->index] +=
                !isnan(interval.low + interval.high) / (double)trials;
        }
        coverage.e2e_error +=
            (summary_figure(&rig.summary, FIGURE_E2E) / summary_figure(&truth.summary, FIGURE_E2E) -
             1) /
            trials;
        rig_fini(&rig);
    }
    rig_fini(&truth);
    return coverage;
}

static void print_row(const struct load_case *scenario, const struct coverage *coverage) {
    const struct figure_column *worst = view_columns(IN_INTERVALS);
    printf("| %s | %.0f s | %.0f%% |", scenario->name, coverage->seconds, 100 * coverage->capped);
    FOR_EACH_COLUMN (column, IN_INTERVALS) {
        if (coverage->held[column->index] < coverage->held[worst->index])
            worst = column;
        if (column->spec->gate.by_default & 1U << STAT_MEAN && column->statistic == STAT_MEAN &&
            coverage->bounded[column->index] > 0)
            printf(" %.1f |", 100 * coverage->held[column->index]);
    }
    printf(" %.1f, `%s` | %+.1f%% |\n", 100 * coverage->held[worst->index], worst->name,
           100 * coverage->e2e_error);
    FOR_EACH_COLUMN (column, IN_INTERVALS)
        if (coverage->held[column->index] < 0.92)
            printf("    missed: %s %.1f%%\n", column->name, 100 * coverage->held[column->index]);
    fflush(stdout);
}

/* A few trials can show only a gross miss. The means of all the loads together show a small one. */
TEST(intervals_hold_the_truth_and_are_not_left_open) {
    struct random random = random_keyed(1, 0);
    for (size_t i = 0; i < ROWS; i++)
        rows[i] = (int32_t)fmax(2, 128 * exp(random_normal(&random) - 0.5));
    double held = 0, count = 0;
    for (size_t i = 0; i < COUNT_OF(scenarios); i++) {
        if (!strstr(scenarios[i].name, only))
            continue;
        struct coverage coverage = coverage_of(&scenarios[i]);
        if (prints)
            print_row(&scenarios[i], &coverage);
        FOR_EACH_COLUMN (column, IN_INTERVALS) {
            bool is_main = column->figure == FIGURE_OUTPUT_TOKENS_PER_S ||
                           column->figure == FIGURE_TPOT || column->figure == FIGURE_TTFT ||
                           column->figure == FIGURE_E2E;
            if (!prints && coverage.held[column->index] < 0.75)
                fail_msg("%s: %s held %.0f%%", scenarios[i].name, column->name,
                         100 * coverage.held[column->index]);
            if (is_main && column->statistic == STAT_MEAN) {
                assert_true(coverage.bounded[column->index] > 0.99);
                held += coverage.held[column->index];
                count++;
            }
        }
    }
    assert_true(held / count >= 0.93);
}

TEST(independent_values_get_students_interval_or_a_little_more) {
    struct ratio_series series = {.numerators = {99, 100, 101}, .denominators = {1, 1, 1}};
    struct estimate mean =
        ratio_estimate(&series, (struct dependence){.independent_swings = INFINITY});
    assert_near(mean.value, 100, 1e-9);
    assert_near(mean.margin, 4.302653 / sqrt(3), 1e-5);
    assert_near(mean.interval.high, 100 + mean.margin, 0.05);
    series.denominators[1] = series.denominators[2] = 0;
    assert_true(isnan(ratio_estimate(&series, (struct dependence){0}).interval.high));
    for (int64_t degrees = 1; degrees < 200; degrees++)
        assert_near(student_t(degrees), student_t_above(degrees, 0.025), 1e-4);
}

TEST(a_slow_swing_widens_the_interval_and_a_quick_one_does_not) {
    struct ratio_series slow = {0}, quick = {0};
    for (size_t i = 0; i < MOST_BATCHES; i++) {
        ratio_series_add(&slow, i, i < MOST_BATCHES / 2 ? 9 : 11, 1);
        ratio_series_add(&quick, i, i % 2 ? 9 : 11, 1);
    }
    struct dependence dependence = {.independent_swings = 8};
    assert_near(ratio_estimate(&quick, dependence).margin, student_t(63) / sqrt(63), 1e-9);
    assert_true(ratio_estimate(&slow, dependence).margin >
                3 * ratio_estimate(&quick, dependence).margin);
}

TEST(a_percentile_has_no_upper_bound_until_there_are_enough_values) {
    assert_true(isnan(quantile_range(0.99, 367).high) && quantile_range(0.99, 368).high < 1);
    assert_true(isnan(quantile_range(0.5, 5).low) && quantile_range(0.5, 6).low > 0);
    assert_true(statistic_is_supported(STAT_P99, 300) && !statistic_is_supported(STAT_P99, 299));
}

TEST(the_interval_of_repeats_takes_in_how_they_differ) {
    struct rig rigs[3];
    const struct summary *points[3];
    struct load_case scenario = scenarios[0];
    struct cost_model costs = wide;
    scenario.costs = &costs;
    for (size_t i = 0; i < 3; i++) {
        costs.step_ns = (9 + (int64_t)i) * NS_PER_MS;
        run(&rigs[i], &scenario, i, 0);
        points[i] = &rigs[i].summary;
    }
    struct interval one =
        repeats_interval(&(struct repeats){points + 1, 1}, FIGURE_TPOT, STAT_MEAN);
    struct interval all = repeats_interval(&(struct repeats){points, 3}, FIGURE_TPOT, STAT_MEAN);
    assert_true(one.low > 9.8 && one.high < 10.2);
    assert_near(all.high, 10 + 4.302653 / sqrt(3), 0.1);
    for (size_t i = 0; i < 3; i++)
        rig_fini(&rigs[i]);
}

int main(int argc, char **argv) {
    prints = argc > 1;
    trials = prints ? (int)strtol(argv[1], NULL, 10) : trials;
    only = argc > 2 ? argv[2] : only;
    const struct CMUnitTest tests[] = {
        CASE(intervals_hold_the_truth_and_are_not_left_open),
        CASE(independent_values_get_students_interval_or_a_little_more),
        CASE(a_slow_swing_widens_the_interval_and_a_quick_one_does_not),
        CASE(a_percentile_has_no_upper_bound_until_there_are_enough_values),
        CASE(the_interval_of_repeats_takes_in_how_they_differ)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
