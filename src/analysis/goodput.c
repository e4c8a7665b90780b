#include "analysis/goodput.h"

#include <stdlib.h>

#include "analysis/delays.h"

/* A request whose stream does not show a figure is held to the most that it can have been. With no
 * such bound either, as with the gaps in a reply of one token, it misses nothing. */
static double strain_of(const struct request_record *request, const struct slo *slo,
                        const struct figure_column *term) {
    if (!slo->limits_ns[term->index])
        return 0;
    double value_ms = figure_of(term->figure, request);
    if (isnan(value_ms) && term->spec->slo.bound)
        value_ms = term->spec->slo.bound(request);
    return isnan(value_ms) ? 0 : value_ms / ns_to_ms(slo->limits_ns[term->index]);
}

double goodput_strain(const struct request_record *request, const struct slo *slo, unsigned terms) {
    double strain = request->outcome == OUTCOME_OK ? 0 : INFINITY;
    FOR_EACH_COLUMN (term, IN_SLO)
        if (terms & 1U << term->index)
            strain = fmax(strain, strain_of(request, slo, term));
    return strain;
}

bool goodput_is_good(const struct request_record *request, const void *slo) {
    return goodput_strain(request, slo, ~0U) <= 1;
}

bool share_reaches(double share, double needed) { return share >= needed - 1e-12; }

enum slo_verdict goodput_verdict(const struct goodput *goodput, double attainment) {
    struct slo_clauses clauses = slo_clauses_of(&goodput->slo, attainment);
    enum slo_verdict verdict = SLO_MET;
    for (size_t i = 0; i < clauses.count; i++) {
        if (!share_reaches(goodput->clause_shares[i], clauses.items[i].share))
            return SLO_MISSED;
        if (goodput->measured < clauses.items[i].fewest_requests)
            verdict = SLO_UNKNOWN;
    }
    return verdict;
}

double goodput_percent(const struct goodput *goodput) {
    return floor(1000 * goodput->attainment + 1e-9) / 10;
}

/* Leaves counts in `clause_shares`. */
static void count_request(struct goodput *goodput, const struct slo_clauses *clauses,
                          const struct request_record *request) {
    goodput->measured++;
    if (request->outcome != OUTCOME_OK)
        return;
    unsigned missed_terms = 0;
    FOR_EACH_COLUMN (term, IN_SLO) {
        bool misses = strain_of(request, &goodput->slo, term) > 1;
        goodput->missed[term->index] += misses;
        missed_terms |= (unsigned)misses << term->index;
    }
    goodput->good += !missed_terms;
    for (size_t i = 0; i < clauses->count; i++)
        goodput->clause_shares[i] += !(missed_terms & clauses->items[i].terms);
}

struct goodput goodput_of(const struct point_recording *point, const struct slo *slo,
                          bool overloaded) {
    struct goodput goodput = {*slo,
                              .work = work_in_window_of(point, overloaded, goodput_is_good, slo)};
    struct slo_clauses clauses = slo_clauses_of(slo, NAN);
    FOR_EACH_REQUEST (request, point)
        if (request->stage == STAGE_MEASURE)
            count_request(&goodput, &clauses, request);
    /* A request that waits through the window began before it, yet its user is not served. */
    struct starved starved = starved_of(point);
    for (size_t i = 0; i < starved.count; i++)
        if (starved.requests[i].stage != STAGE_MEASURE)
            count_request(&goodput, &clauses, &starved.requests[i]);
    free(starved.requests);
    goodput.attainment = ratio((double)goodput.good, (double)goodput.measured);
    for (size_t i = 0; i < clauses.count; i++)
        goodput.clause_shares[i] = ratio(goodput.clause_shares[i], (double)goodput.measured);
    return goodput;
}
