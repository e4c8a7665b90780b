/* The text of --rate-plan, and the first arrivals of a plan that is accepted. */
#include <math.h>
#include <stdlib.h>

#include "load/plan_walk.h"
#include "plan/values.h"

#include "fuzz.h"

enum { MOST_WALKED = 2000 };

void fuzz_one(struct span input) {
    char *text = span_copy(input);
    struct rate_plan plan;
    struct error err = {0};
    bool is_read = value_parse(&rate_plan_type, text, &plan, &err);
    free(text);
    REQUIRE(is_read || *err.message);
    if (!is_read)
        return;
    struct plan_walk walk = plan_walk_of(&plan, input.len % 2 ? 1 : INFINITY, input.len);
    int64_t count = min_i64(rate_plan_arrivals_before(&plan, plan.count), MOST_WALKED);
    for (int64_t place = 0, before_ns = 0; place < count; place++) {
        int64_t at_ns = plan_walk_next_ns(&walk);
        size_t segment = rate_plan_find(&plan, at_ns);
        REQUIRE(at_ns >= before_ns && segment < plan.count);
        REQUIRE(place >= rate_plan_arrivals_before(&plan, segment));
        REQUIRE(place < rate_plan_arrivals_before(&plan, segment + 1));
        before_ns = at_ns;
    }
    REQUIRE(count == MOST_WALKED || plan_walk_next_ns(&walk) < 0);
}
