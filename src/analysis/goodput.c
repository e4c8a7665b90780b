#include "analysis/goodput.h"

#include "analysis/figures.h"

/* A reply of one token has no TPOT and no gap to miss. A whole reply's first token is its last. */
static bool misses(const struct request_record *request, const struct slo *slo,
                   enum slo_term term) {
    static const enum figure figures[SLO_TERMS] = {FIGURE_TTFT, FIGURE_TPOT, FIGURE_LONGEST_GAP,
                                                   FIGURE_E2E};
    enum figure figure = term == SLO_TTFT && !request->first_ns ? FIGURE_E2E : figures[term];
    return slo->limits_ns[term] && figure_of(figure, request) > ns_to_ms(slo->limits_ns[term]);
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
