/* The gate's error rates, by a seeded simulation through the code that `run --baseline` uses. */
#include "analysis/stats.h"
#include "base/json.h"
#include "base/random.h"
#include "gate/gate.h"

#include "unit.h"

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
    for (int i = 0; i < REPEATS; i++)
        repeat(server, NULL, NULL);
}

struct rates {
    double regressed, inconclusive, points;
};

/* GATE_TRIALS raises their number, for the figures in the docs. */
static struct rates simulate(struct server model, int trials) {
    const char *asked = getenv("GATE_TRIALS");
    trials = asked ? (int)strtol(asked, NULL, 10) : trials;
    struct random random = random_keyed(1, 0);
    struct rates rates = {0};
    model.random = &random;
    for (int trial = 0; trial < trials; trial++) {
        struct server before = model, after = model;
        before.slowdown = 0;
        measure(&before);
        measure(&after);
        struct comparison *comparison = gate_settle(
            &(struct gate){.baseline = before.figures},
            &(struct gate_runner){figures_so_far, repeat, &after}, REPEATS, MOST_REPEATS, NULL);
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
          CASE(students_t_matches_the_tables))
