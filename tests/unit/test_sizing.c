#include "analysis/run_sizing.h"
#include "base/json.h"
#include "report/sizing_report.h"

#include "search_rig.h"

static const struct sizing_basis known = {.capacity_per_s = 8,
                                          .gpus = 2,
                                          .input_tokens = 900,
                                          .output_tokens = 100,
                                          .power_w = 1200,
                                          .gpu_hour_price = 3};

static bool says(struct sizing_basis basis, double target_per_s, const char *words) {
    struct sizing sizing = sizing_of(&basis, target_per_s);
    struct buf text = {0};
    sizing_add_text(&sizing, &text);
    bool found = strstr(buf_text(&text), words);
    buf_fini(&text);
    return found;
}

TEST(spare_capacity_is_paid_for) {
    struct sizing sizing = sizing_of(&known, 10);
    assert_near(sizing.replicas.value, 2, 0);
    assert_near(sizing.gpus.value, 4, 0);
    assert_near(sizing.load_share, 0.625, 1e-12);
    assert_near(sizing.cost_per_hour.value, 12, 0);
    assert_near(sizing.cost_per_million_output.value, 12 / 3.6, 1e-12);
    assert_near(sizing.cost_per_million_total.value, 12 / 36.0, 1e-12);
    assert_near(sizing.power_w.value, 2400, 0);
    assert_true(says(known, 10, "2 replicas with 4 GPUs"));
    assert_true(says(known, 10, "even load balancing"));
}

TEST(counts_are_rounded_up_but_not_by_a_rounding_error) {
    struct sizing_basis basis = known;
    basis.capacity_per_s = 0.7;
    basis.gpus = 0.5;
    assert_near(sizing_of(&basis, 2.1).replicas.value, 3, 0);
    assert_near(sizing_of(&basis, 2.1).gpus.value, 2, 0);
    assert_near(sizing_of(&basis, 2.101).replicas.value, 4, 0);
    assert_near(sizing_of(&basis, 1e-6).replicas.value, 1, 0);
}

TEST(replicas_that_were_measured_together_stay_together) {
    struct sizing_basis basis = known;
    basis.fewest_replicas = 4;
    assert_near(sizing_of(&basis, 1).replicas.value, 4, 0);
    assert_true(says(basis, 1, "measured 4 together"));
    assert_false(says(basis, 30, "together"));
    assert_near(sizing_of(&basis, 33).replicas.value, 5, 0);
}

TEST(what_is_unknown_is_null_with_its_first_reason) {
    struct sizing_basis basis = known;
    basis.gpus = NAN;
    struct sizing sizing = sizing_of(&basis, 10);
    json_t *json = sizing_to_json(&sizing);
    assert_near(json_number_at(json, "replicas"), 2, 0);
    assert_near(json_number_at(json, "power_w"), 2400, 0);
    assert_true(json_is_null(json_object_get(json, "cost_per_million_tokens")));
    assert_non_null(strstr(json_text_at(json, "reasons.cost_per_million_tokens"), "--gpu-count"));
    assert_null(json_at(json, "reasons.replicas"));
    json_decref(json);

    basis = known;
    basis.capacity_per_s = 0;
    basis.fewest_replicas = 2;
    basis.no_capacity = "nothing held";
    sizing = sizing_of(&basis, 10);
    assert_true(isnan(sizing.replicas.value) && isnan(sizing.power_w.value));
    assert_string_equal(sizing.cost_per_hour.reason, "nothing held");
}

TEST(work_without_output_is_priced_by_its_input) {
    struct sizing_basis basis = known;
    basis.output_tokens = 0;
    assert_true(isnan(sizing_of(&basis, 10).cost_per_million_output.value));
    assert_true(says(basis, 10, "0.370 per million tokens"));
}

/* One place is busy for its load's share of the time. Two at half load are both busy for a third.
 */
TEST(a_closed_loop_leaves_room_for_random_arrivals) {
    assert_near(sizing_rate_of_closed_loop(1, 10, 0.95), 0.5, 1e-6);
    assert_near(sizing_rate_of_closed_loop(2, 10, 2 / 3.0), 5, 1e-6);
    assert_near(sizing_rate_of_closed_loop(10000, 10, 0.95), 9.83, 0.01);
    assert_true(sizing_rate_of_closed_loop(32, 10, 1) > 0);
}

TEST(a_tight_ttft_leaves_room_for_prefills_that_meet) {
    assert_near(sizing_rate_of_prefills(0.1, 0, 0.95), 0.5, 1e-9);
    assert_near(sizing_rate_of_prefills(0.1, 1e6, 0.95), 10, 1e-3);
}

/* One of 72 kinds of engine, workload and SLO. */
static struct search_rig problem(int kind) {
    int32_t input = 128 << 2 * (kind % 4);
    int slo = kind / 4 % 3;
    struct search_rig search = {.step = {.spec.lengths = rig_lengths(input, 64),
                                         .costs = rig_costs((int64_t[]){128, 8, 32}[kind / 24 % 3]),
                                         .rules.target_per_s = 100},
                                .limits.highest = 4096};
    search.step.costs.prefill_ns_per_token = 50000;
    search.step.costs.batch_ns_per_request = 200000;
    search.step.costs.noise = 0.02;
    if (kind / 12 % 2)
        search.step.spec.lengths =
            (struct lengths){{input / 2, .max = input * 3 / 2}, {32, .max = 96}};
    double alone_ms = 0.05 * input + 10 * ceil(input / 2048.0);
    search_rig_set_slo(&search, "ttft", (double[]){2, 4, 10}[slo] * alone_ms + 20);
    search_rig_set_slo(&search, "tpot", (double[]){100, 30, 50}[slo]);
    return search;
}

static struct rig random_arrivals(struct search_rig search, double per_s, int64_t requests) {
    search.limits.is_rate = true;
    struct rig rig = search_rig_step(&search, per_s);
    rig.spec.arrival_shape = 1;
    rig.spec.measure = (struct stage_length){.requests = requests};
    rig.settings.seed = (uint64_t)(1e4 * per_s);
    return rig;
}

static double attainment_at(const struct search_rig *search, double per_s) {
    struct rig rig = random_arrivals(*search, per_s, 5000);
    rig_run(&rig);
    double attainment = rig.summary.overloaded ? 0 : rig.summary.goodput.attainment;
    rig_fini(&rig);
    return attainment;
}

/* The caller frees the result. */
static struct sizing searched(struct search_rig *search, bool is_rate, uint64_t seed) {
    search->limits.is_rate = is_rate;
    search_rig_run(search, seed);
    search->result.status = RUN_COMPLETE;
    return sizing_of_run(&search->result);
}

static struct sizing swept(const struct search_rig *search, double around_per_s) {
    struct result result = {.rules = search->step.rules, .status = RUN_COMPLETE};
    for (int i = 0; i < 6; i++) {
        struct rig rig = random_arrivals(*search, around_per_s / 2 * pow(1.3, i), 200);
        rig_run(&rig);
        result_add_point(&result, rig.point, &(struct devices){0});
        rig_fini(&rig);
    }
    struct sizing sizing = sizing_of_run(&result);
    result_fini(&result);
    return sizing;
}

TEST(a_replica_keeps_the_slo_at_its_capacity) {
    enum { RATE, SWEEP, CLOSED, PLAIN_THROUGHPUT, WAYS };
    static const char *const names[WAYS] = {"rate", "sweep", "closed loop", "its throughput"};
    int trials = trials_or("SIZING_TRIALS", 8), kept[WAYS] = {0};
    double least[WAYS] = {1, 1, 1, 1}, share_of_rate[WAYS] = {0};
    for (int i = 0; i < trials; i++) {
        struct search_rig search = problem(i);
        double per_s[WAYS] = {[CLOSED] =
                                  searched(&search, false, (uint64_t)i).basis.capacity_per_s};
        per_s[PLAIN_THROUGHPUT] =
            summary_figure(search.result.max_load.held, FIGURE_REQUESTS_PER_S);
        result_fini(&search.result);
        per_s[RATE] = searched(&search, true, (uint64_t)i).basis.capacity_per_s;
        assert_near(per_s[RATE], search.result.max_load.interval.low, 0);
        result_fini(&search.result);
        per_s[SWEEP] = swept(&search, per_s[RATE]).basis.capacity_per_s;
        for (int way = 0; way < WAYS; way++) {
            assert_true(per_s[way] > 0);
            double attainment = attainment_at(&search, per_s[way]);
            kept[way] += attainment >= 0.95;
            least[way] = fmin(least[way], attainment);
            share_of_rate[way] += per_s[way] / per_s[RATE] / trials;
        }
    }
    for (int way = 0; way < WAYS; way++) {
        print_message("%s kept the SLO in %d of %d, at least %.3f, at %.2f of the rate\n",
                      names[way], kept[way], trials, least[way], share_of_rate[way]);
        assert_true(way == PLAIN_THROUGHPUT ? kept[way] < trials / 2 : kept[way] >= 0.75 * trials);
    }
}

/* With many slots and a loose SLO, the limit is where the batch stops fitting. */
TEST(a_server_that_fills_slowly_is_not_sized_by_its_first_seconds) {
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct search_rig search = problem(0);
        search.step.rules.slo = (struct slo){0};
        search_rig_set_slo(&search, "ttft", 664);
        search_rig_set_slo(&search, "tpot", 200);
        double per_s = searched(&search, true, seed).basis.capacity_per_s;
        result_fini(&search.result);
        assert_true(attainment_at(&search, per_s) >= 0.95);
        assert_true(attainment_at(&search, 1.25 * per_s) < 0.95);
        /* Even arrivals cannot take more than the 42 per second that the full server finishes. */
        search.step.spec.arrival_shape = INFINITY;
        assert_true(searched(&search, true, seed).basis.capacity_per_s < 42);
        result_fini(&search.result);
    }
}

TEST(sessions_are_sized_by_their_own_rate_and_tokens) {
    for (int is_rate = 0; is_rate < 2; is_rate++) {
        struct search_rig search = problem(24 + 8);
        search.step.spec.lengths = rig_lengths(32, 64);
        search.step.spec.turns = 4;
        search.step.spec.session_requests = 4;
        struct sizing sizing = searched(&search, is_rate, 1);
        assert_true(sizing.basis.counts_sessions);
        assert_near(sizing.basis.output_tokens, 4 * 64, 1);
        /* Eight slots finish about 2.6 sessions per second. */
        assert_near(sizing.basis.capacity_per_s, 1.5, 0.8);
        result_fini(&search.result);
    }
}

TEST(a_vague_search_says_that_fewer_replicas_may_do) {
    struct search_rig search = problem(0);
    assert_false(searched(&search, true, 1).basis.may_take_more);
    search.result.max_load.interval.low /= 2;
    assert_true(sizing_of_run(&search.result).basis.may_take_more);
    result_fini(&search.result);
}

TEST(a_run_that_shows_no_capacity_says_why) {
    struct search_rig search = problem(0);
    search.limits.highest = 2;
    assert_true(searched(&search, true, 1).basis.may_take_more);
    struct result *result = &search.result;
    result->status = RUN_INTERRUPTED;
    assert_non_null(strstr(sizing_of_run(result).replicas.reason, "incomplete"));
    result->status = RUN_COMPLETE;
    result->answers.under_load.state = ANSWERS_CHANGED;
    assert_non_null(strstr(sizing_of_run(result).replicas.reason, "invalid"));
    result->answers = (struct answer_check){0};
    findings_raise(&result->points[result->max_load.held - result->points].findings,
                   CHECK_CACHE_HITS, WARNING, "Served from the cache.");
    assert_non_null(strstr(sizing_of_run(result).replicas.reason, "looked better"));
    result->max_load.interval.low = NAN;
    assert_non_null(strstr(sizing_of_run(result).replicas.reason, "no lower bound"));
    result_fini(result);
}

RUN_TESTS(CASE(a_tight_ttft_leaves_room_for_prefills_that_meet),
          CASE(a_replica_keeps_the_slo_at_its_capacity),
          CASE(a_server_that_fills_slowly_is_not_sized_by_its_first_seconds),
          CASE(a_vague_search_says_that_fewer_replicas_may_do),
          CASE(sessions_are_sized_by_their_own_rate_and_tokens),
          CASE(a_run_that_shows_no_capacity_says_why), CASE(spare_capacity_is_paid_for),
          CASE(counts_are_rounded_up_but_not_by_a_rounding_error),
          CASE(replicas_that_were_measured_together_stay_together),
          CASE(what_is_unknown_is_null_with_its_first_reason),
          CASE(work_without_output_is_priced_by_its_input),
          CASE(a_closed_loop_leaves_room_for_random_arrivals))
