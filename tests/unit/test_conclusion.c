/* What a conclusion may claim, and how a margin is rounded. */
#include "report/conclusion.h"
#include "report/figure_cell.h"

#include "rig.h"

/* Loads 1, 4, 16 and 64, whose throughputs are known to within `margin`. */
static struct result sweep_of(const double tokens_per_s[4], double margin) {
    struct result result = {.status = RUN_COMPLETE};
    for (int i = 0; i < 4; i++) {
        struct summary *point = &APPEND(result.points, result.point_count);
        *point = (struct summary){.spec.load = 1 << 2 * i,
                                  .throughput = FIGURE_OUTPUT_TOKENS_PER_S,
                                  .whole.work = {.seconds = 1, .output_tokens = tokens_per_s[i]},
                                  .rate_intervals.output_tokens = {tokens_per_s[i] * (1 - margin),
                                                                   tokens_per_s[i] * (1 + margin)}};
        point_spec_set_label(&point->spec);
    }
    return result;
}

/* Frees the result. */
static void expect(struct result result, const char *present, const char *absent) {
    struct buf text = {0};
    conclusion_add(&result, &text);
    if (!strstr(buf_text(&text), present) || strstr(buf_text(&text), absent))
        fail_msg("%s", buf_text(&text));
    buf_fini(&text);
    result_fini(&result);
}

static const double levelling[] = {100, 400, 980, 1000};

TEST(a_curve_that_levels_off_has_a_peak_and_a_knee) {
    expect(sweep_of(levelling, 0.01),
           "levels off at about 980 output tokens per second (±1.0%), from 16 streams", "rising");
    expect(sweep_of(levelling, 0.01), "The knee is between 4 and 16 streams", "rising");
    expect(sweep_of((double[]){100, 101, 99, 98}, 0.01), "The knee is at 1 stream:", "rising");
}

TEST(a_fall_is_no_plateau) {
    expect(sweep_of((double[]){100, 400, 390, 200}, 0.01),
           "fell from 400 at 4 streams to 200 at 64 streams.", "knee");
    expect(sweep_of((double[]){100, 400, 150, 300}, 0.01),
           "to 150 at 16 streams, and was rising again", "knee");
}

TEST(a_doubt_is_about_a_term_of_the_slo) {
    for (int is_close = 0; is_close < 2; is_close++) {
        struct result result = sweep_of(levelling, 0.01);
        slo_set_limit(&result.rules.slo, span_of("ttft.p50"), 1);
        slo_set_limit(&result.rules.slo, span_of("e2e.p90"), 1);
        for (size_t i = 0; i < result.point_count; i++) {
            result.points[i].goodput =
                (struct goodput){result.rules.slo, .attainment = 0.88,
                                 .clause_shares = {0.88, is_close ? 0.92 : 1}, .measured = 150};
            result.points[i].attainment_interval = (struct interval){0.76, 0.95};
        }
        expect(result, is_close ? "keep to e2e may be as low as 80%" : "SLO is 64 streams.", "76%");
    }
}

TEST(a_rising_curve_has_neither) {
    expect(sweep_of((double[]){100, 400, 700, 1000}, 0.01), "still rising", "knee");
}

TEST(wide_or_missing_intervals_place_neither) {
    expect(sweep_of(levelling, 0.3), "too uncertain", "levels off");
    expect(sweep_of(levelling, NAN), "too uncertain", "levels off");
}

TEST(an_invalid_partial_or_overloaded_point_is_no_evidence) {
    struct result invalid = sweep_of(levelling, 0.01), partial = sweep_of(levelling, 0.01),
                  overloaded = sweep_of(levelling, 0.01);
    findings_raise(&invalid.points[3].findings, CHECK_REQUESTS_FAILED, INVALID, "Some failed.");
    partial.points[3].ending = ENDING_INTERRUPTED;
    overloaded.points[3].ending = ENDING_OVERLOADED;
    assert_ptr_equal(conclusion_best_point(&partial), &partial.points[2]);
    expect(invalid, "The highest throughput was 980", "knee");
    expect(partial, "The highest throughput was 980", "knee");
    expect(overloaded, "could not keep up with 64", "knee");
}

/* Eight slots finish 14.3 of these requests per second. */
TEST(a_short_point_whose_waits_grew_is_not_cleared_of_overload) {
    for (int64_t requests = 24; requests <= 60; requests += 4)
        for (int is_over = 0; is_over < 2; is_over++) {
            struct rig rig = {
                .spec = {.kind = LOAD_RATE,
                         .load = is_over ? 30 : 10,
                         .arrival_shape = INFINITY,
                         .window = WINDOW_WHOLE,
                         .lengths = rig_lengths(8, 56),
                         .measure.requests = requests},
                .costs = {.step_ns = 10 * NS_PER_MS, .slots = 8, .prefill_tokens_per_step = 2048}};
            rig_run(&rig);
            struct result result = {.status = RUN_COMPLETE};
            result_add_point(&result, rig.point, &(struct devices){0});
            double high_ms = summary_interval(result.points, FIGURE_TTFT, STAT_MEAN).high;
            assert_true(!is_over || isnan(high_ms));
            expect(result, is_over ? "" : "showed no overload",
                   is_over ? "no overload" : "may have");
            rig_fini(&rig);
        }
}

TEST(a_margin_reaches_the_farther_bound) {
    assert_string_equal(margin_text((struct interval){99.5, 101.21}, 100).text, "±1.3%");
    assert_string_equal(margin_text((struct interval){89.9, 101}, 100).text, "±11%");
    assert_string_equal(margin_text((struct interval){99, NAN}, 100).text, "±?");
    assert_string_equal(margin_text((struct interval){0, 3}, 0).text, "±?");
}

RUN_TESTS(CASE(a_short_point_whose_waits_grew_is_not_cleared_of_overload),
          CASE(a_curve_that_levels_off_has_a_peak_and_a_knee), CASE(a_rising_curve_has_neither),
          CASE(a_fall_is_no_plateau), CASE(a_doubt_is_about_a_term_of_the_slo),
          CASE(wide_or_missing_intervals_place_neither),
          CASE(an_invalid_partial_or_overloaded_point_is_no_evidence),
          CASE(a_margin_reaches_the_farther_bound))
