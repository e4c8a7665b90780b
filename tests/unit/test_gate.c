/* The gate's error rates, by a seeded simulation through the code that `run --baseline` uses. */
#include "analysis/stats.h"
#include "base/json.h"
#include "base/random.h"
#include "gate/gate.h"

#include "rig.h"

enum { POINTS = 4, REPEATS = 5, MOST_REPEATS = 20 };

static const char *const labels[POINTS] = {"batch=1", "batch=8", "batch=32", "batch=128"};
static const char *const latencies[] = {
    "e2e_ms.mean",  "e2e_ms.p50",  "ttft_ms.mean",           "ttft_ms.p50",
    "tpot_ms.mean", "tpot_ms.p50", "joules_per_output_token"};

struct server {
    double noise, slowdown; /* the slowdown is of the first point */
    enum { NOISE_A_POINT, NOISE_A_FIGURE, NOISE_A_LAUNCH } shared_by;
    struct random *random;
    json_t *figures;
    int repeats, most_repeats; /* 0 for the usual */
    int measured_points;
};

static double draw(const struct server *server) {
    return 1 + server->noise * random_normal(server->random);
}

static bool repeat(void *context, const json_t *wanted, struct error *err) {
    (void)err;
    struct server *server = context;
    json_t *one_case = json_object_get(json_object_get(server->figures, "cases"), UNNAMED_CASE);
    double luck = draw(server);
    for (int point = 0; point < POINTS; point++) {
        if (wanted && !json_object_get(wanted, labels[point]))
            continue;
        server->measured_points++;
        luck = server->shared_by == NOISE_A_LAUNCH ? luck : draw(server);
        double slowness = point ? 1 : 1 + server->slowdown;
        case_add_value(one_case, labels[point], "output_tokens_per_s", 1000 / (slowness * luck));
        for (size_t i = 0; i < COUNT_OF(latencies); i++)
            case_add_value(one_case, labels[point], latencies[i],
                           100 * slowness *
                               (server->shared_by == NOISE_A_FIGURE ? draw(server) : luck));
    }
    return true;
}

static json_t *figures_so_far(void *context) {
    return json_incref(((struct server *)context)->figures);
}

static void measure(struct server *server) {
    server->figures = figures_new(BY_LLMDYNO);
    figures_add_case(server->figures, UNNAMED_CASE, json_object());
    for (int i = 0; i < server->repeats; i++)
        repeat(server, NULL, NULL);
}

struct rates {
    double regressed, inconclusive, points;
};

static struct rates simulate(struct server model, int trials) {
    trials = trials_or("GATE_TRIALS", trials);
    struct random random = random_keyed(1, 0);
    struct rates rates = {0};
    model.random = &random;
    model.repeats = model.repeats ? model.repeats : REPEATS;
    model.most_repeats = model.most_repeats ? model.most_repeats : 4 * model.repeats;
    for (int trial = 0; trial < trials; trial++) {
        struct server before = model, after = model;
        before.slowdown = 0;
        measure(&before);
        measure(&after);
        struct comparison *comparison =
            gate_settle(&(struct gate){.baseline = before.figures},
                        &(struct gate_runner){figures_so_far, repeat, &after},
                        (size_t)model.repeats, (size_t)model.most_repeats, NULL);
        assert_int_equal(comparison->entries[ENTRY_ROW].count, POINTS * (1 + COUNT_OF(latencies)));
        rates.regressed += (comparison->verdict == VERDICT_REGRESSED) * 100.0 / trials;
        rates.inconclusive += (comparison->verdict == VERDICT_INCONCLUSIVE) * 100.0 / trials;
        rates.points += (double)after.measured_points / trials;
        comparison_free(comparison);
        json_decref(before.figures);
        json_decref(after.figures);
    }
    print_message("noise %.0f%% (kind %d), slowdown %.0f%%: %.2f%% regressed, %.2f%% inconclusive, "
                  "%.1f points measured\n",
                  100 * model.noise, model.shared_by, 100 * model.slowdown, rates.regressed,
                  rates.inconclusive, rates.points);
    return rates;
}

TEST(noise_alone_raises_at_most_one_alarm_in_a_hundred) {
    for (unsigned kind = 0; kind < 3; kind++) {
        struct rates rates = simulate((struct server){0.05, .shared_by = kind}, 1000);
        assert_true(rates.regressed + rates.inconclusive <= 1);
    }
}

TEST(a_fifth_slower_at_one_point_is_caught) {
    for (unsigned kind = 0; kind < 3; kind++)
        assert_true(simulate((struct server){0.05, 0.2, .shared_by = kind}, 300).regressed >= 95);
}

TEST(heavy_noise_is_called_inconclusive_and_not_a_regression) {
    struct rates same = simulate((struct server){.noise = 0.15}, 200);
    assert_true(same.regressed <= 2 && same.inconclusive > 0);
    struct rates slower = simulate((struct server){0.15, .slowdown = 0.3}, 200);
    assert_true(slower.regressed + slower.inconclusive >= 95);
}

TEST(three_noisy_repeats_may_leave_a_large_slowdown_in_doubt_until_measured_again) {
    struct server model = {0.15, 1.55, .repeats = 3, .most_repeats = 3};
    struct rates once = simulate(model, 200);
    assert_true(once.inconclusive >= 10 && once.regressed + once.inconclusive > 99.9);
    model.most_repeats = 0;
    assert_true(simulate(model, 200).regressed >= 99);
    model.slowdown = 0;
    assert_true(simulate(model, 200).regressed <= 2);
}

/* Default points of the simulated engine, whose speed differs by 2% from one repeat to the next. */
struct engine_run {
    enum load_kind kind;
    double load, slowdown;
    uint64_t seed;
    struct random *random;
    const struct engine_run *baseline; /* whose draws and numbers of requests it takes */
    struct summary points[MOST_REPEATS];
    size_t count;
};

static bool repeat_on_engine(void *context, const json_t *wanted, struct error *err) {
    (void)wanted;
    (void)err;
    struct engine_run *run = context;
    int32_t draw = (int32_t)(run->count % REPEATS);
    bool is_rate = run->kind == LOAD_RATE;
    double slowness = (1 + run->slowdown) * (1 + 0.02 * random_normal(run->random));
    struct rig rig = {
        .spec = {.kind = run->kind,
                 .load = run->load,
                 .lengths = {{200, .max = 600}, {64, .max = 192}},
                 .start = START_STAGGERED,
                 .draw = draw,
                 .warmup.request_times = is_rate ? 1.5 : 0,
                 .measure = {is_rate ? 10 : llround(run->load), 5 * NS_PER_S, .precision = 0.02}},
        .costs = rig_costs(64),
        .settings.seed = run->seed + (uint64_t)draw};
    rig.costs.step_ns = llround(6e6 * slowness);
    rig.costs.batch_ns_per_request = llround(2e5 * slowness);
    rig.costs.prefill_ns_per_token = llround(1e5 * slowness);
    rig.costs.noise = 0.05;
    rig.costs.seed = (int64_t)(random_next(run->random) >> 1);
    if (run->baseline)
        rig.spec.measure =
            (struct stage_length){.requests = run->baseline->points[draw].whole.measured.sent};
    point_spec_set_label(&rig.spec);
    rig_run(&rig);
    run->points[run->count++] = rig.summary;
    rig.summary = (struct summary){0};
    rig_fini(&rig);
    return true;
}

static json_t *figures_of_engine(void *context) {
    struct engine_run *run = context;
    json_t *description =
        json_pack("{s{ssss}}", "workload", "start", "staggered", "input_tokens", "200-600");
    json_t *figures = figures_of_result(
        &(struct result){.points = run->points, .point_count = run->count}, description);
    json_decref(description);
    return figures;
}

static enum verdict gate_on_engine(struct engine_run *before, struct engine_run *after) {
    before->slowdown = 0;
    after->baseline = before;
    for (int i = 0; i < REPEATS; i++) {
        repeat_on_engine(before, NULL, NULL);
        repeat_on_engine(after, NULL, NULL);
    }
    json_t *baseline = figures_of_engine(before);
    struct comparison *comparison =
        gate_settle(&(struct gate){.baseline = baseline},
                    &(struct gate_runner){figures_of_engine, repeat_on_engine, after}, REPEATS,
                    MOST_REPEATS, NULL);
    enum verdict verdict = comparison->verdict;
    comparison_free(comparison);
    json_decref(baseline);
    return verdict;
}

static struct rates simulate_engine(enum load_kind kind, double load, double slowdown) {
    int trials = trials_or("ENGINE_TRIALS", 4), invalid = 0;
    struct random random = random_keyed(2, 0);
    struct rates rates = {0};
    for (int trial = 0; trial < trials; trial++) {
        struct engine_run *runs = alloc_zeroed(2, sizeof *runs);
        runs[0] = runs[1] =
            (struct engine_run){kind, load, slowdown, 100 * (uint64_t)trial, .random = &random};
        enum verdict verdict = gate_on_engine(&runs[0], &runs[1]);
        rates.regressed += (verdict == VERDICT_REGRESSED) * 100.0 / trials;
        rates.inconclusive += (verdict == VERDICT_INCONCLUSIVE) * 100.0 / trials;
        rates.points += (double)runs[1].count / trials;
        invalid += verdict >= VERDICT_INVALID;
        for (struct engine_run *run = runs; run < runs + 2; run++)
            for (size_t i = 0; i < run->count; i++)
                summary_fini(&run->points[i]);
        free(runs);
    }
    print_message("%s %g, slowdown %.0f%%: %.1f%% regressed, %.1f%% inconclusive, %d invalid, %.1f "
                  "points measured\n",
                  load_kind_name(kind), load, 100 * slowdown, rates.regressed, rates.inconclusive,
                  invalid, rates.points);
    assert_int_equal(invalid, 0);
    return rates;
}

TEST(default_points_pass_an_unchanged_engine_and_catch_a_slower_one) {
    const struct {
        enum load_kind kind;
        double load;
    } loads[] = {{LOAD_CONCURRENCY, 1}, {LOAD_CONCURRENCY, 16}, {LOAD_RATE, 4}};
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        struct rates same = simulate_engine(loads[i].kind, loads[i].load, 0);
        assert_true(same.regressed + same.inconclusive <= 5);
        assert_true(simulate_engine(loads[i].kind, loads[i].load, 0.2).regressed >= 95);
    }
}

TEST(pairing_takes_the_luck_of_the_draw_out_of_the_noise) {
    json_t *before = json_pack("[fff]", 100.0, 300.0, 200.0), *draws = json_pack("[iii]", 0, 1, 2);
    json_t *now = json_pack("[ffff]", 120.1, 359.9, 240.2, 119.9),
           *later_draws = json_pack("[iiii]", 0, 1, 2, 0);
    struct change paired = change_of((struct repeated){before, draws},
                                     (struct repeated){now, later_draws}, 1),
                  pooled = change_of((struct repeated){.values = before},
                                     (struct repeated){.values = now}, 1);
    assert_near(paired.share, 0.2, 1e-3);
    assert_true(paired.low > 0.19 && paired.high < 0.21 && !change_may_exceed(&paired, 1, 0.3));
    assert_true(!change_is_beyond_noise(&pooled) && change_may_exceed(&pooled, 1, 0.3));
    json_t *lists[] = {before, draws, now, later_draws};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        json_decref(lists[i]);
}

TEST(students_t_matches_the_tables) {
    assert_near(student_t(1), 12.706, 1e-3);
    assert_near(student_t(4), 2.776, 1e-3);
    assert_near(student_t_above(7, 0.0005), 5.408, 1e-3);
    assert_near(student_t_above(30, 0.001), 3.385, 1e-3);
}

TEST(a_saved_finding_of_an_unknown_check_keeps_its_name_and_its_force) {
    json_t *figures = figures_new(BY_LLMDYNO);
    json_t *result =
        json_pack("{ss s[{ss s[{ss ss}]}]}", "status", "complete", "points", "label", "batch=1",
                  "findings", "check", "from-the-future", "level", "invalid");
    figures_add_result(figures, result);
    assert_string_equal(json_text_at(json_first(json_at(figures, "cases")), "invalid"),
                        "batch=1 is invalid (from-the-future)");
    json_decref(result);
    json_decref(figures);
}

RUN_TESTS(CASE(a_saved_finding_of_an_unknown_check_keeps_its_name_and_its_force),
          CASE(noise_alone_raises_at_most_one_alarm_in_a_hundred),
          CASE(a_fifth_slower_at_one_point_is_caught),
          CASE(heavy_noise_is_called_inconclusive_and_not_a_regression),
          CASE(three_noisy_repeats_may_leave_a_large_slowdown_in_doubt_until_measured_again),
          CASE(default_points_pass_an_unchanged_engine_and_catch_a_slower_one),
          CASE(pairing_takes_the_luck_of_the_draw_out_of_the_noise),
          CASE(students_t_matches_the_tables))
