/* Whole comparisons of two simulated engines, on a virtual clock. AB_TRIALS=1000 gives the figures
 * in docs/ab.md. */
#include "experiment/ab_rounds.h"
#include "gate/ab_outcome.h"

#include "rig.h"

struct machine {
    double wander, launch_noise; /* standard deviations, as shares */
    int64_t launch_ns;           /* 0 if both servers stay up */
    double slower;               /* B's share */
    double rate_per_s;           /* 0 for four streams */
    int64_t budget_ns;
    const char *tolerance;
    double stall;           /* every fourth of B's blocks takes longer by this share */
    int32_t shorter_tokens; /* B's replies */
    bool has_noisy_load;    /* a second one, at which B is 10% slower */
};

struct bench {
    struct machine machine;
    struct random random;
    uint64_t seed;
    int64_t now_ns;
    double launch_factor;
    struct result results[SIDES];
};

/* The machine's speed has a mean of 1, and swings with periods from seconds to minutes. */
static double slowness_at(const struct bench *bench, double at_s) {
    static const double periods_s[] = {7, 13, 30, 55, 100, 180, 330, 600};
    double sum = 0;
    for (size_t i = 0; i < COUNT_OF(periods_s); i++)
        sum += sin(2 * M_PI * at_s / periods_s[i] + (double)(random_mix(bench->seed, i) % 1000));
    return 1 + bench->machine.wander * sum / 2;
}

static bool launch(void *context, enum side side, struct error *err) {
    (void)side, (void)err;
    struct bench *bench = context;
    bench->now_ns += bench->machine.launch_ns;
    bench->launch_factor = 1 + bench->machine.launch_noise * random_normal(&bench->random);
    return true;
}

static bool measure(void *context, enum side side, const struct block *block, struct error *err) {
    (void)err;
    struct bench *bench = context;
    const struct machine *machine = &bench->machine;
    bool is_open = machine->rate_per_s > 0;
    /* Long turns would be slow to simulate, and few long steps stand for them as well. */
    double step_ms = machine->launch_ns ? 400 : 40;
    double slowness = slowness_at(bench, ns_to_s(bench->now_ns)) * bench->launch_factor *
                      (side == SIDE_B ? 1 + machine->slower : 1);
    if (side == SIDE_B && block->repeat % 4 == 2)
        slowness *= 1 + machine->stall;
    if (block->point)
        slowness = exp(0.5 * random_normal(&bench->random)) * (side == SIDE_B ? 1.1 : 1);
    struct rig rig = {.spec = {.kind = is_open ? LOAD_RATE : LOAD_CONCURRENCY,
                               .load = is_open ? machine->rate_per_s : 4,
                               .lengths = {{32, .max = 32}, {12, .max = 20}},
                               .start = START_STAGGERED,
                               .warmup.request_times = is_open ? 1.5 : 0,
                               .label = "load"},
                      .costs = {.step_ns = llround(step_ms * 1e6 * slowness),
                                .slots = 16,
                                .prefill_tokens_per_step = 2048,
                                .noise = 0.03,
                                .seed = (int64_t)random_below(&bench->random, 1 << 30)},
                      .settings.seed = random_mix(bench->seed, (uint64_t)block->repeat)};
    int32_t reply_tokens = 16 - (side == SIDE_B) * machine->shorter_tokens;
    if (machine->shorter_tokens)
        rig.spec.lengths = (struct lengths){{32, .max = 32}, {reply_tokens, .max = reply_tokens}};
    ab_shorten_spec(&rig.spec, block);
    rig_run(&rig);
    bench->now_ns += rig.point->end_ns - rig.point->start_ns;
    result_add_point(&bench->results[side], rig.point, &(struct devices){0});
    rig_fini(&rig);
    return true;
}

static int64_t now_ns(void *context) { return ((struct bench *)context)->now_ns; }

struct tally_of_trials {
    double wins[SIDES + 1], covered, regressed, error, mean_s, longest_s;
};

static void add_trial(struct machine machine, uint64_t seed, struct tally_of_trials *tally) {
    struct bench bench = {machine, random_keyed(seed, 0), seed, .launch_factor = 1};
    struct ab_rounds rounds = {
        .terms = {{bench.results, bench.results + 1},
                  .is_gated = machine.tolerance,
                  .precision = 0.02,
                  .point_count = 1 + machine.has_noisy_load},
        .servers = {&bench, machine.launch_ns ? launch : NULL, measure, .now_ns = now_ns},
        .end_ns = machine.budget_ns,
        .order = random_keyed(seed, 1)};
    struct error err;
    assert_true(rules_parse(&rounds.terms.judge.rules,
                            &(struct rule_texts){.tolerance = machine.tolerance},
                            &(const char *){0}, &err));
    if (!ab_rounds_run(&rounds, &err))
        fail_msg("%s", err.message);
    struct ab_outcome outcome;
    ab_outcome_init(&outcome, &rounds.terms, rounds.points, (json_t *[SIDES]){0});
    const struct change *change = &ab_deciding_row(outcome.rows[0])->change;
    double slowness = (1 + machine.slower) * (1 + machine.stall / 4);
    double truth = (machine.rate_per_s > 0 ? slowness : 1 / slowness) - 1;
    tally->error += change->share - truth;
    tally->wins[outcome.winner]++;
    tally->covered += change->low <= truth && truth <= change->high;
    tally->regressed += outcome.comparison->verdict == VERDICT_REGRESSED;
    tally->mean_s += ns_to_s(bench.now_ns);
    tally->longest_s = fmax(tally->longest_s, ns_to_s(bench.now_ns));
    ab_outcome_fini(&outcome);
    ab_rounds_fini(&rounds);
    result_fini(&bench.results[SIDE_A]);
    result_fini(&bench.results[SIDE_B]);
}

/* The counts become shares. */
static struct tally_of_trials simulate(struct machine machine, int trials) {
    struct tally_of_trials tally = {0};
    trials = trials_or("AB_TRIALS", trials);
    for (int i = 0; i < trials; i++)
        add_trial(machine, (uint64_t)i + 1, &tally);
    double *sums[] = {tally.wins,       tally.wins + 1, tally.wins + 2, &tally.covered,
                      &tally.regressed, &tally.error,   &tally.mean_s};
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        *sums[i] /= trials;
    print_message("A wins %.1f%%, B %.1f%%; covered %.1f%%; regressed %.1f%%; mean %.0f s\n",
                  100 * tally.wins[SIDE_A], 100 * tally.wins[SIDE_B], 100 * tally.covered,
                  100 * tally.regressed, tally.mean_s);
    return tally;
}

TEST(equal_servers_on_a_wandering_machine_seldom_have_a_winner) {
    assert_true(simulate((struct machine){.wander = 0.05}, 30).wins[SIDES] >= 0.96);
}

TEST(nor_do_equal_servers_at_a_rate) {
    assert_true(simulate((struct machine){.wander = 0.05, .rate_per_s = 10}, 8).wins[SIDES] >=
                0.98);
}

TEST(nor_do_equal_servers_whose_launches_differ) {
    struct machine machine = {0.05, .launch_noise = 0.03, .launch_ns = 60 * NS_PER_S,
                              .budget_ns = 3600 * NS_PER_S};
    struct tally_of_trials tally = simulate(machine, 20);
    assert_true(tally.wins[SIDES] >= 0.95);
    assert_true(tally.longest_s <= 3600);
}

TEST(three_percent_is_found_within_two_minutes) {
    struct tally_of_trials tally = simulate((struct machine){.wander = 0.05, .slower = 0.03}, 20);
    assert_true(tally.wins[SIDE_A] >= 0.9);
    assert_true(tally.covered >= 0.95);
    assert_true(tally.longest_s <= 120);
}

TEST(a_large_difference_on_a_quiet_machine_ends_it_early) {
    struct tally_of_trials tally = simulate((struct machine){.slower = -0.2}, 5);
    assert_true(tally.wins[SIDE_B] == 1);
    assert_true(tally.longest_s <= 45);
}

TEST(launches_in_turn_find_ten_percent) {
    struct machine machine = {
        .launch_noise = 0.02, 60 * NS_PER_S, 0.1, .budget_ns = 1800 * NS_PER_S};
    assert_true(simulate(machine, 10).wins[SIDE_A] >= 0.9);
}

TEST(a_gate_fails_what_is_beyond_its_tolerance_and_no_more) {
    assert_true(simulate((struct machine){0.05, .slower = 0.1, .tolerance = "5%"}, 10).regressed >=
                0.95);
    assert_true(simulate((struct machine){0.05, .slower = 0.02, .tolerance = "5%"}, 15).regressed <=
                0.02);
}

/* The mean of B's blocks' rates would be 4% above A's. */
TEST(a_stall_counts_for_as_long_as_it_lasts) {
    struct tally_of_trials tally = simulate((struct machine){.slower = -0.2, .stall = 2}, 3);
    assert_true(tally.wins[SIDE_B] == 0);
    assert_near(tally.error, 0, 0.03);
}

TEST(a_win_at_one_load_is_none_while_another_is_in_doubt) {
    struct machine machine = {.slower = -0.2, .budget_ns = 60 * NS_PER_S, .has_noisy_load = true};
    assert_true(simulate(machine, 5).wins[SIDES] == 1);
}

/* One token fewer is not refused, since servers differ on whether the last one counts. */
TEST(a_lead_that_shorter_replies_explain_is_no_win) {
    struct tally_of_trials tally =
        simulate((struct machine){.rate_per_s = 10, .shorter_tokens = 1}, 2);
    assert_true(tally.error < -0.04);
    assert_true(tally.wins[SIDES] == 1);
}

RUN_TESTS(CASE(a_lead_that_shorter_replies_explain_is_no_win),
          CASE(a_stall_counts_for_as_long_as_it_lasts),
          CASE(a_win_at_one_load_is_none_while_another_is_in_doubt),
          CASE(equal_servers_on_a_wandering_machine_seldom_have_a_winner),
          CASE(nor_do_equal_servers_at_a_rate), CASE(nor_do_equal_servers_whose_launches_differ),
          CASE(three_percent_is_found_within_two_minutes),
          CASE(a_large_difference_on_a_quiet_machine_ends_it_early),
          CASE(launches_in_turn_find_ten_percent),
          CASE(a_gate_fails_what_is_beyond_its_tolerance_and_no_more))
