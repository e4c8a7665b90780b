/* --find-max against servers of known capacity. */
#include "analysis/max_load.h"

#include "unit.h"

enum { ROOM = 32 };

struct search {
    struct summary steps[ROOM];
    size_t count;
    struct max_load max;
};

/* Step `unlucky` misses the SLO whatever its load. */
static struct search *search_for(double capacity, struct search_limits limits, size_t unlucky) {
    static struct search search;
    search = (struct search){0};
    while ((search.max = max_load_of(search.steps, search.count, &limits)).next > 0) {
        assert_true(search.count < ROOM);
        double load = search.max.next;
        search.steps[search.count] = (struct summary){
            .spec.load = load,
            .goodput.attainment = load <= capacity && search.count != unlucky ? 1 : 0.5,
            .concurrency.peak = 2};
        search.count++;
    }
    return &search;
}

TEST(every_capacity_is_found_within_five_percent_in_twelve_steps) {
    for (int is_rate = 0; is_rate < 2; is_rate++) {
        for (int whole = 1; whole < 4096; whole++) {
            double capacity = is_rate ? 0.07 * pow(4095 / 0.07, whole / 4096.0) : whole;
            const struct search *search =
                search_for(capacity, (struct search_limits){0.95, is_rate, 0, 4096}, ROOM);
            double found = search->max.held ? search->max.held->spec.load : 0;
            if (found > capacity || found < 0.95 * capacity || search->count > 12 ||
                !search->max.is_confirmed)
                fail_msg("%g was found as %g in %zu steps", capacity, found, search->count);
        }
    }
}

TEST(a_load_that_fails_its_confirmation_is_given_up) {
    struct search_limits limits = {0.95, false, 0, 4096};
    size_t steps = search_for(100, limits, ROOM)->count;
    const struct search *search = search_for(100, limits, steps - 1);
    assert_true(search->max.is_confirmed &&
                search->max.held->spec.load < search->steps[steps - 1].spec.load);
}

TEST(the_bounds_hold) {
    const struct search *search =
        search_for(1000, (struct search_limits){0.95, false, 4, 50}, ROOM);
    assert_true(search->steps[0].spec.load == 4 && search->max.held &&
                search->max.held->spec.load == 50 && search->max.limit == LIMIT_RANGE);
    search = search_for(2, (struct search_limits){0.95, true, 4, 50}, ROOM);
    assert_true(search->count == 1 && !search->max.held);
}

TEST(one_stall_of_the_client_is_tried_again_and_two_are_the_limit) {
    struct summary steps[3] = {{.spec.load = 1, .goodput.attainment = 1},
                               {.spec.load = 8, .goodput.attainment = 1}};
    struct search_limits limits = {0.95, false, 0, 4096};
    findings_raise(&steps[1].findings, CHECK_CLIENT_OVERLOADED, INVALID, "fell behind");
    steps[2] = steps[1];
    assert_near(max_load_of(steps, 2, &limits).next, 8, 0);
    assert_int_equal(max_load_of(steps, 3, &limits).limit, LIMIT_CLIENT);
    findings_fini(&steps[1].findings);
}

RUN_TESTS(CASE(every_capacity_is_found_within_five_percent_in_twelve_steps),
          CASE(a_load_that_fails_its_confirmation_is_given_up), CASE(the_bounds_hold),
          CASE(one_stall_of_the_client_is_tried_again_and_two_are_the_limit))
