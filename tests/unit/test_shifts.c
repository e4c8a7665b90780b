/* Steps and creep in simulated series. With TRIALS set, it also prints the rates. */
#include "analysis/shifts.h"
#include "base/random.h"

#include "unit.h"

enum { MOST_RUNS = 1000 };

struct shape {
    size_t count;
    double noise, correlation;
    double step, creep; /* a step in the middle, and the creep from first to last, as shares */
    double bad_nights;  /* the share of runs that are 30% off */
};

static double *simulate(struct shape shape, uint64_t seed) {
    static double values[MOST_RUNS];
    struct random random = random_keyed(seed, shape.count);
    double luck = random_normal(&random);
    for (size_t i = 0; i < shape.count; i++) {
        luck =
            shape.correlation * luck + sqrt(1 - pow(shape.correlation, 2)) * random_normal(&random);
        values[i] = 100 * (1 + shape.noise * luck) * (i < shape.count / 2 ? 1 : 1 + shape.step) *
                    (1 + shape.creep * (double)i / (double)(shape.count - 1)) *
                    (random_unit(&random) < shape.bad_nights ? 1.3 : 1);
    }
    return values;
}

static struct shifts find(const double *values, size_t count) {
    return shifts_find(values, count, (struct shift_rules){.chance = SHIFTS_FALSE_ALARM_CHANCE});
}

/* Shares of the trials. */
struct rates {
    double step, placed_step, creep;
};

static struct rates rates_of(struct shape shape) {
    const char *asked = getenv("TRIALS");
    long trials = asked ? strtol(asked, NULL, 10) : (shape.count > 100 ? 40 : 1000);
    struct rates rates = {0};
    for (long trial = 0; trial < trials; trial++) {
        struct shifts shifts = find(simulate(shape, (uint64_t)trial), shape.count);
        bool has[2] = {0}, is_placed = false;
        for (const struct shift *shift = shifts.items; shift && shift < shifts.items + shifts.count;
             shift++) {
            has[shift->kind] = true;
            is_placed |= shift->kind == SHIFT_STEP &&
                         labs((long)shift->first - (long)(shape.count / 2)) <= 1;
        }
        rates.step += has[SHIFT_STEP] / (double)trials;
        rates.creep += has[SHIFT_CREEP] / (double)trials;
        rates.placed_step += is_placed / (double)trials;
        shifts_fini(&shifts);
    }
    if (asked)
        printf("%4zu runs, noise %.2f, correlation %.1f, bad nights %.2f, step %+.2f, creep %+.2f: "
               "step %.1f%%, within one run %.1f%%, creep %.1f%%\n",
               shape.count, shape.noise, shape.correlation, shape.bad_nights, shape.step,
               shape.creep, 100 * rates.step, 100 * rates.placed_step, 100 * rates.creep);
    return rates;
}

static void assert_quiet(struct shape shape, double most) {
    struct rates rates = rates_of(shape);
    assert_near(rates.step + rates.creep, 0, most);
}

static const size_t lengths[] = {10, 30, 100, 1000};

TEST(flat_series_are_left_alone) {
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        assert_quiet((struct shape){.count = lengths[i], .noise = 0.03}, 0.02);
}

TEST(bad_nights_are_no_steps) {
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        assert_quiet((struct shape){.count = lengths[i], .noise = 0.03, .bad_nights = 0.05}, 0.03);
}

TEST(luck_that_lasts_is_seldom_a_step) {
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        assert_quiet((struct shape){.count = lengths[i], .noise = 0.03, .correlation = 0.5}, 0.12);
}

TEST(a_step_is_found_and_placed) {
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        for (int sign = -1; sign <= 1; sign += 2) {
            struct rates rates =
                rates_of((struct shape){.count = lengths[i], .noise = 0.03, .step = 0.1 * sign});
            assert_near(rates.placed_step, 1, lengths[i] > 10 ? 0.06 : 0.6);
            assert_near(rates.creep, 0, lengths[i] > 10 ? 0.03 : 0.07);
        }
    }
}

TEST(creep_is_not_told_as_steps) {
    for (size_t i = 1; i < COUNT_OF(lengths); i++) {
        struct rates rates =
            rates_of((struct shape){.count = lengths[i], .noise = 0.03, .creep = 0.15});
        assert_near(rates.creep, 1, lengths[i] > 30 ? 0.05 : 0.2);
        assert_near(rates.step, 0, lengths[i] > 30 ? 0.05 : 0.2);
    }
}

TEST(a_step_and_its_revert_are_both_found) {
    double *values = simulate((struct shape){.count = 60, .noise = 0.02}, 1);
    for (size_t i = 20; i < 25; i++)
        values[i] *= 0.8;
    struct shifts shifts = find(values, 60);
    assert_int_equal(shifts.count, 2);
    assert_int_equal(shifts.items[0].first, 20);
    assert_int_equal(shifts.items[1].first, 25);
    assert_near(shifts.items[0].after / shifts.items[0].before, 0.8, 0.03);
    shifts_fini(&shifts);
}

TEST(two_steps_in_a_row_begin_at_the_first) {
    for (size_t between = 1; between < FEWEST_RUNS_AT_A_LEVEL; between++) {
        size_t right = 0;
        for (uint64_t trial = 0; trial < 200; trial++) {
            double *values = simulate((struct shape){.count = 30, .noise = 0.02}, trial);
            for (size_t i = 15; i < 30; i++)
                values[i] *= i < 15 + between ? 1.2 : 1.5;
            struct shifts shifts = find(values, 30);
            right += shifts.count && shifts.items->kind == SHIFT_STEP && shifts.items->first == 15;
            shifts_fini(&shifts);
        }
        assert_in_range(right, 180, 200);
    }
}

TEST(a_streak_of_bad_nights_hides_no_smaller_step) {
    double *values = simulate((struct shape){.count = 300, .noise = 0.02, .bad_nights = 0.08}, 1);
    for (size_t i = 100; i < 103; i++)
        values[i] = 130;
    for (size_t i = 285; i < 300; i++)
        values[i] = 92;
    struct shifts shifts = find(values, 300);
    assert_int_equal(shifts.count, 1);
    assert_int_equal(shifts.items[0].first, 285);
    shifts_fini(&shifts);
}

TEST(a_step_is_found_within_creep) {
    struct shifts shifts = find(
        simulate((struct shape){.count = 200, .noise = 0.02, .step = 0.2, .creep = 0.2}, 1), 200);
    assert_int_equal(shifts.count, 3);
    assert_true(shifts.items[0].kind == SHIFT_CREEP && shifts.items[1].kind == SHIFT_STEP);
    assert_int_equal(shifts.items[1].first, 100);
    assert_near(shifts.items[1].after / shifts.items[1].before, 1.2, 0.03);
    shifts_fini(&shifts);
}

TEST(the_newest_runs_are_unusual_until_they_are_a_step) {
    for (size_t changed = 1; changed <= FEWEST_RUNS_AT_A_LEVEL; changed++) {
        double *values = simulate((struct shape){.count = 20, .noise = 0.03}, 1);
        for (size_t i = 20 - changed; i < 20; i++)
            values[i] *= 0.7;
        struct shifts shifts = find(values, 20);
        assert_int_equal(shifts.unusual_end, changed % FEWEST_RUNS_AT_A_LEVEL);
        assert_int_equal(shifts.count, changed == FEWEST_RUNS_AT_A_LEVEL);
        shifts_fini(&shifts);
    }
}

TEST(noise_free_series_give_exact_steps_and_no_trifles) {
    const double steps[] = {0, 0.01, 0.05, -1};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct shifts shifts = find(simulate((struct shape){.count = 10, .step = steps[i]}, 1), 10);
        assert_int_equal(shifts.count, fabs(steps[i]) > 0.02);
        if (shifts.count)
            assert_near(shifts.items->after / shifts.items->before - 1, steps[i], 0.002);
        shifts_fini(&shifts);
    }
}

TEST(a_figure_that_flickers_between_few_values_has_no_steps) {
    for (size_t i = 0; i < COUNT_OF(lengths) - 1; i++) {
        size_t alarms = 0;
        for (uint64_t trial = 0; trial < 300; trial++) {
            double *values = simulate((struct shape){.count = lengths[i], .noise = 0.03}, trial);
            for (size_t run = 0; run < lengths[i]; run++)
                values[run] = round(values[run] / 10 + 0.1 * (double)(trial % 6));
            struct shifts shifts = find(values, lengths[i]);
            alarms += shifts.count > 0;
            shifts_fini(&shifts);
        }
        assert_in_range(alarms, 0, 6);
    }
}

TEST(a_step_that_is_said_to_be_visible_is_found) {
    size_t found = 0;
    for (uint64_t trial = 0; trial < 300; trial++) {
        struct shape shape = {.count = 30, .noise = 0.03};
        struct shifts flat = find(simulate(shape, trial), shape.count);
        double *values = simulate(shape, trial + 300);
        for (size_t i = shape.count - FEWEST_RUNS_AT_A_LEVEL; i < shape.count; i++)
            values[i] *= 1 + flat.visible_step;
        struct shifts stepped = find(values, shape.count);
        found += stepped.count || stepped.unusual_end;
        shifts_fini(&flat);
        shifts_fini(&stepped);
    }
    assert_in_range(found, 240, 299);
}

TEST(a_change_within_the_floor_is_not_reported) {
    struct shifts shifts = shifts_find(simulate((struct shape){.count = 30, .step = 0.1}, 1), 30,
                                       (struct shift_rules){.floor = 20, .chance = 0.01});
    assert_int_equal(shifts.count, 0);
    shifts_fini(&shifts);
}

RUN_TESTS(CASE(flat_series_are_left_alone), CASE(bad_nights_are_no_steps),
          CASE(luck_that_lasts_is_seldom_a_step), CASE(a_step_is_found_and_placed),
          CASE(creep_is_not_told_as_steps), CASE(a_step_and_its_revert_are_both_found),
          CASE(two_steps_in_a_row_begin_at_the_first),
          CASE(a_streak_of_bad_nights_hides_no_smaller_step), CASE(a_step_is_found_within_creep),
          CASE(the_newest_runs_are_unusual_until_they_are_a_step),
          CASE(noise_free_series_give_exact_steps_and_no_trifles),
          CASE(a_figure_that_flickers_between_few_values_has_no_steps),
          CASE(a_step_that_is_said_to_be_visible_is_found),
          CASE(a_change_within_the_floor_is_not_reported))
