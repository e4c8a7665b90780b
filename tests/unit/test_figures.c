/* The figure table, and what is made of several points: means of repeats and the best point. */
#include "analysis/curve.h"

#include "unit.h"

TEST(every_row_is_complete_and_its_key_is_its_own) {
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        const struct figure_spec *spec = &figure_specs[figure];
        assert_true(spec->key && spec->label && spec->unit && spec->definition);
        assert_int_equal(
            !!spec->of_request + !!spec->of_recording + !!spec->of_group + !!spec->of_point, 1);
        assert_int_equal(!spec->gate.group, !spec->shown[IN_GATE]);
        assert_int_equal(spec->gate.by_default & ~spec->shown[IN_GATE], 0);
        assert_true(!spec->slo.name || (spec->of_request && !strcmp(spec->unit, "ms")));
        assert_true(!spec->shown[IN_CHARTS] || spec->of_request || figure == FIGURE_ITL);
        for (enum figure other = 0; other < figure; other++)
            assert_string_not_equal(spec->key, figure_specs[other].key);
    }
}

TEST(a_view_has_each_column_once) {
    for (enum figure_view view = 0; view < VIEW_COUNT; view++) {
        assert_non_null(view_columns(view)->spec);
        FOR_EACH_COLUMN (column, view) {
            assert_ptr_equal(&view_columns(view)[column->index], column);
            for (const struct figure_column *other = column + 1; other->spec; other++)
                assert_string_not_equal(column->path, other->path);
        }
    }
}

TEST(an_slo_takes_each_term_once_by_either_name) {
    struct slo slo = {0};
    struct buf text = {0};
    assert_false(slo_is_set(&slo));
    assert_true(slo_set_limit(&slo, span_of("E2EL"), 2000000000));
    assert_true(slo_is_set(&slo) && !slo_needs_streaming(&slo));
    assert_false(slo_set_limit(&slo, span_of("e2e"), 1));
    assert_false(slo_set_limit(&slo, span_of("joules"), 1));
    assert_false(slo_set_limit(&slo, span_of("ttft"), 0));
    assert_true(slo_set_limit(&slo, span_of("itl"), 1500000) && slo_needs_streaming(&slo));
    slo_add_text(&slo, &text);
    assert_string_equal(buf_text(&text), "gap=1.5ms,e2e=2000ms");
    buf_fini(&text);
}

/* Its requests take a second in all. The point moves when the next is added. */
static struct summary *add_point(struct result *result, double load, double tokens_per_s,
                                 double attainment) {
    struct summary *point = &APPEND(result->points, result->point_count);
    *point = (struct summary){
        .spec.load = load,
        .throughput = FIGURE_OUTPUT_TOKENS_PER_S,
        .whole.work = {.seconds = 1, .output_tokens = tokens_per_s},
        .goodput = {result->rules.slo, .attainment = attainment, .clause_shares = {attainment}}};
    point_spec_set_label(&point->spec);
    return point;
}

static struct result with_slo(void) {
    struct result result = {.rules.attainment = 0.95};
    slo_set_limit(&result.rules.slo, span_of("e2e"), 1);
    return result;
}

/* Loads 1 to 4. Those from `first_invalid` on are invalid. */
static struct result sweep_of(const double speeds[4], const double attainments[4],
                              int first_invalid) {
    struct result result = with_slo();
    for (int load = 4; load >= 1; load--) {
        struct summary *point = add_point(&result, load, speeds[load - 1], attainments[load - 1]);
        if (load >= first_invalid)
            findings_raise(&point->findings, CHECK_REQUESTS_FAILED, INVALID, "Some failed.");
    }
    return result;
}

/* Frees the result. A load of 0 stands for no headline. */
static void expect(struct result result, double load, enum headline_choice choice) {
    struct curves curves = curves_of(&result);
    assert_int_equal(curves.count, 1);
    const struct repeats *headline = curves.items->headline;
    assert_near(headline ? headline->points[0]->spec.load : 0, load, 0);
    assert_int_equal(curves.items->choice, choice);
    curves_fini(&curves);
    result_fini(&result);
}

TEST(the_best_point_is_the_lowest_load_near_the_peak_that_qualifies) {
    const double rising[] = {10, 20, 30, 40}, all_met[] = {1, 1, 1, 1};
    expect(sweep_of((double[]){10, 20, 40, 30}, all_met, 5), 3, CHOICE_FASTEST);
    expect(sweep_of((double[]){97, 99, 100, 100}, all_met, 5), 2, CHOICE_PLATEAU);
    expect(sweep_of(rising, (double[]){1, 1, 0.95, 0.9499}, 5), 3, CHOICE_FASTEST);
    expect(sweep_of(rising, all_met, 4), 3, CHOICE_FASTEST);
    expect(sweep_of(rising, (double[]){0.5, 0.6, 0.1, 0}, 5), 2, CHOICE_NEAREST_SLO);
    expect(sweep_of(rising, all_met, 1), 0, CHOICE_NONE_VALID);

    struct result overloaded = sweep_of(rising, all_met, 5);
    for (size_t i = 0; i < overloaded.point_count; i++)
        overloaded.points[i].ending = ENDING_OVERLOADED;
    expect(overloaded, 1, CHOICE_LOWEST_VALID);
}

TEST(a_search_stands_by_the_load_that_held_and_keeps_its_steps_apart) {
    struct result result = with_slo();
    result.search = (struct search_limits){.highest = 64};
    add_point(&result, 1, 50, 1);
    add_point(&result, 8, 90, 0.5);
    add_point(&result, 4, 20, 1);
    add_point(&result, 4, 20, 1);
    result.evidence = alloc_zeroed(result.point_count, sizeof *result.evidence);
    result.max_load = result_max_load(&result);
    struct curves curves = curves_of(&result);
    assert_int_equal(curves.items->load_count, 4);
    curves_fini(&curves);
    expect(result, 4, CHOICE_HELD);
}

TEST(repeats_are_averaged_and_unknown_if_one_is) {
    struct result result = {0};
    add_point(&result, 1, 10, NAN);
    add_point(&result, 2, 25, NAN);
    add_point(&result, 1, 30, NAN)->whole.work.requests = NAN;
    struct repeats repeats = repeats_of(&result, result.points);
    assert_int_equal(repeats.count, 2);
    assert_near(repeats_mean(&repeats, FIGURE_OUTPUT_TOKENS_PER_S, STAT_MEAN), 20, 0);
    assert_true(isnan(repeats_mean(&repeats, FIGURE_REQUESTS_PER_S, STAT_MEAN)));
    free(repeats.points);
    expect(result, 2, CHOICE_FASTEST);
}

TEST(each_pair_of_lengths_has_its_own_curve) {
    struct result result = {0};
    add_point(&result, 1, 10, NAN);
    struct summary *longer = add_point(&result, 1, 5, NAN);
    longer->spec.lengths.input = (struct range){64, .max = 64};
    point_spec_set_label(&longer->spec);
    struct curves curves = curves_of(&result);
    assert_int_equal(curves.count, 2);
    assert_ptr_equal(curves.items[1].headline->points[0], longer);
    curves_fini(&curves);
    result_fini(&result);
}

RUN_TESTS(CASE(every_row_is_complete_and_its_key_is_its_own), CASE(a_view_has_each_column_once),
          CASE(an_slo_takes_each_term_once_by_either_name),
          CASE(the_best_point_is_the_lowest_load_near_the_peak_that_qualifies),
          CASE(a_search_stands_by_the_load_that_held_and_keeps_its_steps_apart),
          CASE(repeats_are_averaged_and_unknown_if_one_is),
          CASE(each_pair_of_lengths_has_its_own_curve))
