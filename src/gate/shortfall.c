#include "gate/shortfall.h"

#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "gate/result_set.h"

/* NaN if there are none. */
static double least_of(const json_t *values) {
    double least = NAN;
    for (size_t i = 0; i < json_array_size(values); i++)
        least = fmin(least, json_number_value(json_array_get(values, i)));
    return least;
}

const char *shortfall_of_requests(const json_t *point, const json_t *before) {
    static const char *const by_cap[CAPS] = {
        [CAP_BUDGET] = "A point was capped by --budget: raise the budget, or leave it out.",
        [CAP_UNANSWERED] = "A point was capped, since a request got no answer: check the server's "
                           "log, and run it again.",
        [CAP_FAILURES] = "A point was capped, since requests kept failing: check the server's log, "
                         "and run it again."};
    double cap = least_of(json_object_get(point, POINT_CUT));
    if (!isnan(cap))
        return by_cap[(int)cap];
    if (least_of(json_object_get(point, POINT_TIMED)) < least_of(point_request_counts(before)))
        return "A point was capped by time, short of the baseline's number of requests: run it "
               "again with --baseline.";
    return NULL;
}

const char *shortfall_of_repeats(const json_t *run, const json_t *point, const json_t *before) {
    size_t sound = point_repeats(point),
           stalled = json_array_size(json_object_get(point, POINT_STALLED));
    if (before && sound >= point_repeats(before))
        return NULL;
    size_t planned = strtoul(json_text_or(run, "plan.repeats", "1"), NULL, 10);
    /* A saved plan shows the default even where the run took the number from its baseline. */
    if (planned == 1 && json_text_at(run, "plan.baseline"))
        planned = point_repeats(before);
    if (json_text_at(run, "plan.budget") && sound + stalled < planned)
        return "Repeats were left out by --budget: raise the budget, or leave it out.";
    if (before && stalled)
        return "Repeats were left out, since llmdyno itself was stalled: run it again on a quieter "
               "machine, or with more --repeats.";
    return NULL;
}
