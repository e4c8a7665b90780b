#include "analysis/goodput.h"

#include "analysis/figures.h"

/* Where the stream does not show a figure, a request is held to the most that it can have been. A
 * reply of one token has no TPOT and no gap to miss. */
static double figure_or_bound(const struct request_record *request, enum figure figure) {
    double value = figure_of(figure, request), e2e_ms = figure_of(FIGURE_E2E, request);
    if (!isnan(value))
        return value;
    return figure == FIGURE_TTFT   ? e2e_ms
           : figure == FIGURE_TPOT ? ratio(e2e_ms, record_tokens_per_choice(request) - 1)
                                   : NAN;
}

static bool misses(const struct request_record *request, const struct slo *slo,
                   enum slo_term term) {
    static const enum figure figures[SLO_TERMS] = {FIGURE_TTFT, FIGURE_TPOT, FIGURE_LONGEST_GAP,
                                                   FIGURE_E2E};
    return slo->limits_ns[term] &&
           figure_or_bound(request, figures[term]) > ns_to_ms(slo->limits_ns[term]);
}

bool goodput_is_good(const struct request_record *request, const void *slo) {
    bool good = request->outcome == OUTCOME_OK;
    for (enum slo_term term = 0; term < SLO_TERMS; term++)
        good &= !misses(request, slo, term);
    return good;
}

double goodput_percent(const struct goodput *goodput) {
    return floor(1000 * goodput->attainment + 1e-9) / 10;
}

struct goodput goodput_of(const struct point_recording *point, const struct slo *slo,
                          bool overloaded) {
    struct goodput goodput = {*slo,
                              .work = work_in_window_of(point, overloaded, goodput_is_good, slo)};
    double measured = 0;
    FOR_EACH_REQUEST (request, point) {
        measured += request->stage == STAGE_MEASURE;
        if (!record_is_measured_ok(request))
            continue;
        goodput.good += goodput_is_good(request, slo);
        for (enum slo_term term = 0; term < SLO_TERMS; term++)
            goodput.missed[term] += misses(request, slo, term);
    }
    goodput.attainment = ratio((double)goodput.good, measured);
    return goodput;
}
