/* When a winner is named, on a virtual clock and on made-up points.
 * `test_ranking 1000` runs that many trials of each comparison, and prints the table of
 * docs/comparing.md. */
#include "analysis/ranking.h"

#include "rig.h"

enum { MOST_RUNS = 8, MOST_LOADS = 4 };

static int trials = 40;
static bool prints;

struct comparison_rig {
    struct result results[MOST_RUNS];
    struct curves curves[MOST_RUNS];
    struct configuration configurations[MOST_RUNS];
    struct ranking ranking;
    size_t count;
};

static void rank(struct comparison_rig *runs) {
    for (size_t i = 0; i < runs->count; i++) {
        runs->curves[i] = curves_of(&runs->results[i]);
        runs->configurations[i].result = &runs->results[i];
        runs->configurations[i].curve = runs->curves[i].items;
    }
    runs->ranking = ranking_of(runs->configurations, runs->count);
}

/* The winner's place among the runs, or -1. */
static int winner_of(const struct comparison_rig *runs) {
    return runs->ranking.outcome == RANKING_WON
               ? (int)(runs->ranking.deciding->entries->configuration - runs->configurations)
               : -1;
}

static void release(struct comparison_rig *runs) {
    ranking_fini(&runs->ranking);
    for (size_t i = 0; i < runs->count; i++) {
        curves_fini(&runs->curves[i]);
        result_fini(&runs->results[i]);
    }
    *runs = (struct comparison_rig){0};
}

struct situation {
    const char *name;
    size_t runs;
    double loads[MOST_LOADS];
    enum load_kind kind;
    int repeats;
    double wander, launch_noise; /* standard deviations of the speed, as shares */
    double slo_tpot_ms;
    double gain; /* in speed, of the last run */
    bool relaunches;
};

static struct { double start_s, wander, slowness; } machine;

static const struct cost_model usual_costs = {.step_ns = 20 * NS_PER_MS,
                                              .batch_ns_per_request = 2 * NS_PER_MS,
                                              .prefill_ns_per_token = 200 * NS_PER_US,
                                              .prefill_tokens_per_step = 2048,
                                              .slots = 64,
                                              .noise = 0.03};

/* The machine's speed has eight swings, whose periods double from 6 s to 13 minutes. */
static void set_speed(struct rig *rig, struct rig_request *request) {
    (void)request;
    double now_s = machine.start_s + ns_to_s(rig->now_ns), swing = 0;
    for (int i = 0; i < 8; i++)
        swing += sin(now_s / pow(2.01, i)) / 2;
    double factor = machine.slowness * exp(machine.wander * swing);
    struct cost_model *costs = &rig->engines->costs;
    costs->step_ns = llround(factor * (double)usual_costs.step_ns);
    costs->batch_ns_per_request = llround(factor * (double)usual_costs.batch_ns_per_request);
    costs->prefill_ns_per_token = llround(factor * (double)usual_costs.prefill_ns_per_token);
}

static void measure(const struct situation *situation, double load, uint64_t seed,
                    struct result *result) {
    bool is_rate = situation->kind == LOAD_RATE;
    struct rig rig = {
        .spec = {.kind = situation->kind,
                 .load = load,
                 .lengths = rig_lengths(128, 16),
                 .start = START_STAGGERED,
                 .warmup = {.request_times = is_rate ? 1.5 : 0},
                 .measure = {.requests = 10, .duration_ns = 5 * NS_PER_S, .precision = 0.02}},
        .costs = usual_costs,
        .script = set_speed,
        .settings = {.seed = seed},
        .rules = result->rules};
    rig.costs.seed = llround(machine.start_s);
    point_spec_set_label(&rig.spec);
    rig_run(&rig);
    machine.start_s += ns_to_s(rig.point->end_ns - rig.point->start_ns);
    result->last_end_ns += rig.point->end_ns - rig.point->start_ns;
    APPEND(result->points, result->point_count) = rig.summary;
    rig.summary = (struct summary){0};
    rig_fini(&rig);
}

static void run_in_turn(const struct situation *situation, uint64_t trial,
                        struct comparison_rig *runs) {
    struct random random = random_keyed(trial, 0);
    machine.start_s = 1e6 * random_unit(&random);
    machine.wander = situation->wander;
    runs->count = situation->runs;
    for (size_t run = 0; run < runs->count; run++) {
        struct result *result = &runs->results[run];
        *result = (struct result){RUN_COMPLETE, .origin_unix_s = machine.start_s,
                                  .rules = {.attainment = 0.95, .gpu_hour_price = NAN}};
        if (situation->slo_tpot_ms > 0)
            slo_set_limit(&result->rules.slo, span_of("tpot"),
                          llround(situation->slo_tpot_ms * NS_PER_MS));
        for (int repeat = 0; repeat < situation->repeats; repeat++) {
            if (!repeat || situation->relaunches) {
                machine.start_s += 10;
                machine.slowness = exp(situation->launch_noise * random_normal(&random)) /
                                   (run + 1 == runs->count ? 1 + situation->gain : 1);
                result->setup.launch_count++;
            }
            for (size_t i = 0; i < MOST_LOADS && situation->loads[i] > 0; i++)
                measure(situation, situation->loads[i], random_mix(trial, (uint64_t)repeat),
                        result);
        }
    }
}

/* The share of trials with a winner; with a gain, of those with the right one. */
static double winning_share(const struct situation *situation) {
    int wins = 0;
    for (int trial = 1; trial <= trials; trial++) {
        struct comparison_rig runs = {0};
        run_in_turn(situation, (uint64_t)trial, &runs);
        rank(&runs);
        int winner = winner_of(&runs);
        wins += situation->gain > 0 ? winner + 1 == (int)runs.count : winner >= 0;
        release(&runs);
    }
    if (prints)
        printf("| %s | %.1f%% |\n", situation->name, 100.0 * wins / trials);
    return wins / (double)trials;
}

TEST(equal_servers_seldom_have_a_winner) {
    static const struct situation situations[] = {

        {"2 runs, 5% wander", 2, {4}, LOAD_CONCURRENCY, 1, .wander = 0.05},
        {"2 runs, 5% wander, 4 loads", 2, {1, 2, 4, 8}, LOAD_CONCURRENCY, 1, .wander = 0.05},
        {"8 runs, 5% wander, 2 loads", 8, {1, 4}, LOAD_CONCURRENCY, 1, .wander = 0.05},
        {"2 runs, 5% wander, 3 repeats", 2, {4}, LOAD_CONCURRENCY, 3, .wander = 0.05},
        {"2 runs, 2% between launches, 3 repeats",
         2,
         {4},
         LOAD_CONCURRENCY,
         3,
         .launch_noise = 0.02},
        {"2 runs, 5% between launches", 2, {4}, LOAD_CONCURRENCY, 1, .launch_noise = 0.05},
        {"8 runs, 5% between launches", 8, {4}, LOAD_CONCURRENCY, 1, .launch_noise = 0.05},
        {"2 runs, 5% between launches, 3 repeats, relaunched",
         2,
         {4},
         LOAD_CONCURRENCY,
         3,
         .launch_noise = 0.05,
         .relaunches = true},

        {"2 runs, 5% between launches, at 80% of capacity",
         2,
         {13},
         LOAD_RATE,
         1,
         .launch_noise = 0.05},
        {"2 runs, 5% between launches, at capacity", 2, {16}, LOAD_RATE, 1, .launch_noise = 0.05},
        {"2 runs, 5% between launches, SLO at the mean TPOT",
         2,
         {4},
         LOAD_CONCURRENCY,
         1,
         .launch_noise = 0.05,
         .slo_tpot_ms = 33.5},
        {"2 runs, 5% between launches, SLO at the mean TPOT, at 60% of capacity",
         2,
         {10},
         LOAD_RATE,
         1,
         .launch_noise = 0.05,
         .slo_tpot_ms = 85},

    };
    double total = 0;
    size_t count = COUNT_OF(situations);
    for (size_t i = 0; i < count; i++) {
        double share = winning_share(&situations[i]);
        assert_true(share <= 0.05 + 2 * sqrt(0.05 * 0.95 / trials));
        total += share;
    }
    assert_true(total <= 0.05 * (double)count);
}

TEST(a_faster_server_wins) {
    static const struct situation situations[] = {
        {"30% faster, 5% wander", 2, {4}, LOAD_CONCURRENCY, 1, 0.05, .gain = 0.3},
        {"20% faster, steady machine", 4, {4}, LOAD_CONCURRENCY, 1, .gain = 0.2},
        {"10% faster, steady machine, 3 repeats", 2, {4}, LOAD_CONCURRENCY, 3, .gain = 0.1},
        {"5% faster, steady machine, 3 repeats, relaunched",
         2,
         {4},
         LOAD_CONCURRENCY,
         3,
         .gain = 0.05,
         .relaunches = true},
        {"50% faster, at 60% of capacity", 2, {10}, LOAD_RATE, 1, .gain = 0.5},
        {"3 times as fast, and alone in keeping up", 2, {30}, LOAD_RATE, 1, .gain = 2},
        {"30% faster, and alone within the SLO",
         2,
         {4},
         LOAD_CONCURRENCY,
         1,
         .slo_tpot_ms = 30,
         .gain = 0.3},
    };
    for (size_t i = 0; i < COUNT_OF(situations); i++)
        assert_true(winning_share(&situations[i]) >= 0.85);
}

/* A run at 1, 4, 16 and 64 streams, up to the first 0, with throughputs known to 1%. */
static struct summary *add_run(struct comparison_rig *runs, const double tokens_per_s[MOST_LOADS]) {
    struct result *result = &runs->results[runs->count++];
    result->status = RUN_COMPLETE;
    for (int i = 0; i < MOST_LOADS && tokens_per_s[i] > 0; i++) {
        struct summary *point = &APPEND(result->points, result->point_count);
        *point = (struct summary){
            .spec.load = 1 << 2 * i,
            .throughput = FIGURE_OUTPUT_TOKENS_PER_S,
            .whole.measured = {.sent = 100, .ok = 100},
            .whole.work = {.seconds = 1, .output_tokens = tokens_per_s[i]},
            .rate_intervals.output_tokens = {0.99 * tokens_per_s[i], 1.01 * tokens_per_s[i]}};
        point_spec_set_label(&point->spec);
    }
    return result->points;
}

#define ADD_RUN(runs, ...) add_run(runs, (double[MOST_LOADS]){__VA_ARGS__})

static void expect(struct comparison_rig *runs, enum ranking_outcome outcome, int winner) {
    rank(runs);
    assert_int_equal(runs->ranking.outcome, outcome);
    assert_int_equal(winner_of(runs), winner);
    release(runs);
}

TEST(a_winner_is_behind_at_no_load) {
    struct comparison_rig runs = {0};
    ADD_RUN(&runs, 102, 200);
    ADD_RUN(&runs, 100, 400);
    expect(&runs, RANKING_WON, 1);
    ADD_RUN(&runs, 150, 200);
    ADD_RUN(&runs, 100, 400);
    expect(&runs, RANKING_SPLIT, -1);
    ADD_RUN(&runs, 100, 200);
    ADD_RUN(&runs, 200, 400)[1].whole.measured.failed = 10;
    expect(&runs, RANKING_SPLIT, -1);
}

TEST(a_sweep_that_stopped_early_does_not_win_over_a_higher_peak) {
    struct comparison_rig runs = {0};
    ADD_RUN(&runs, 200, 400);
    ADD_RUN(&runs, 100, 200, 900);
    expect(&runs, RANKING_SPLIT, -1);
    ADD_RUN(&runs, 200, 400);
    ADD_RUN(&runs, 100, 200, 250);
    expect(&runs, RANKING_WON, 0);
}

TEST(two_at_the_top_tie_however_far_the_rest_are) {
    struct comparison_rig runs = {0};
    ADD_RUN(&runs, 100);
    ADD_RUN(&runs, 400);
    ADD_RUN(&runs, 410);
    rank(&runs);
    const struct load_ranking *at_load = runs.ranking.deciding;
    assert_int_equal(runs.ranking.outcome, RANKING_TIE);
    assert_ptr_equal(at_load->rival->configuration, &runs.configurations[1]);
    assert_int_equal(at_load->entries[2].standing, STANDING_BEHIND);
    assert_true(at_load->rival->from_best.interval.high > 0);
    assert_true(at_load->entries[2].from_best.interval.high < 0);
    release(&runs);
}

TEST(nothing_wins_without_an_interval) {
    struct comparison_rig runs = {0};
    ADD_RUN(&runs, 100);
    ADD_RUN(&runs, 900)->rate_intervals.output_tokens = NO_INTERVAL;
    expect(&runs, RANKING_TIE, -1);
}

TEST(a_flattered_or_unfinished_run_is_not_ranked) {
    struct comparison_rig runs = {0};
    ADD_RUN(&runs, 100);
    ADD_RUN(&runs, 200);
    findings_raise(&ADD_RUN(&runs, 900)->findings, CHECK_CACHE_HITS, WARNING, "hits");
    ADD_RUN(&runs, 900)->ending = ENDING_INTERRUPTED;
    ADD_RUN(&runs, 900);
    runs.configurations[4].flaw = "did not finish";
    expect(&runs, RANKING_WON, 1);
}

TEST(the_frontier_has_exactly_the_points_that_none_beats) {
    struct random random = random_keyed(1, 0);
    for (int trial = 0; trial < 200; trial++) {
        struct frontier_point points[12];
        struct frontier frontier = {points, .count = COUNT_OF(points)};
        for (size_t i = 0; i < frontier.count; i++)
            points[i] = (struct frontier_point){.gpus = i || trial % 2 ? 2 : NAN,
                                                .speed = 1 + random_below(&random, 5),
                                                .throughput = 100 + random_below(&random, 5)};
        frontier_settle(&frontier);
        assert_int_equal(frontier.is_per_gpu, trial % 2);
        for (const struct frontier_point *own = points; own < points + frontier.count; own++) {
            bool is_beaten = false;
            for (const struct frontier_point *other = points; other < points + frontier.count;
                 other++)
                is_beaten |= other->speed >= own->speed && other->throughput >= own->throughput &&
                             other->speed + other->throughput > own->speed + own->throughput;
            assert_int_equal(own->is_on_frontier, !is_beaten);
            assert_int_equal(own->throughput < 100, frontier.is_per_gpu);
        }
    }
}

int main(int count, char **words) {
    prints = count > 1;
    trials = prints ? (int)strtol(words[1], NULL, 10) : trials;
    const struct CMUnitTest tests[] = {
        CASE(equal_servers_seldom_have_a_winner),
        CASE(a_faster_server_wins),
        CASE(a_winner_is_behind_at_no_load),
        CASE(a_sweep_that_stopped_early_does_not_win_over_a_higher_peak),
        CASE(two_at_the_top_tie_however_far_the_rest_are),
        CASE(nothing_wins_without_an_interval),
        CASE(a_flattered_or_unfinished_run_is_not_ranked),
        CASE(the_frontier_has_exactly_the_points_that_none_beats)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
