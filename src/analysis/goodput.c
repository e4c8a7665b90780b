#include "analysis/goodput.h"

/* A request whose stream does not show a figure is held to the most that it can have been. With no
 * such bound either, as with the gaps in a reply of one token, it misses nothing. */
static bool misses(const struct request_record *request, const struct slo *slo,
                   const struct figure_column *term) {
    if (!slo->limits_ns[term->index])
        return false;
    double value_ms = figure_of(term->figure, request);
    if (isnan(value_ms) && term->spec->slo.bound)
        value_ms = term->spec->slo.bound(request);
    return value_ms > ns_to_ms(slo->limits_ns[term->index]);
}

bool goodput_is_good(const struct request_record *request, const void *slo) {
    bool good = request->outcome == OUTCOME_OK;
    FOR_EACH_COLUMN (term, IN_SLO)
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
        FOR_EACH_COLUMN (term, IN_SLO)
            goodput.missed[term->index] += misses(request, slo, term);
    }
    goodput.attainment = ratio((double)goodput.good, measured);
    return goodput;
}
