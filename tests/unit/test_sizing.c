#include "base/json.h"
#include "report/sizing_report.h"

#include "unit.h"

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

RUN_TESTS(CASE(spare_capacity_is_paid_for), CASE(counts_are_rounded_up_but_not_by_a_rounding_error),
          CASE(replicas_that_were_measured_together_stay_together),
          CASE(what_is_unknown_is_null_with_its_first_reason),
          CASE(work_without_output_is_priced_by_its_input),
          CASE(a_closed_loop_leaves_room_for_random_arrivals))
