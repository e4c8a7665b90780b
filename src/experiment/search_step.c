#include "experiment/search_step.h"

#include "base/clock.h"

#define GLANCE_NS (4 * NS_PER_S)
#define SHORTEST_FULL_STEP_NS (8 * NS_PER_S)
/* A shorter spell of misses may be one stall. */
#define SHORTEST_HOPELESS_NS (2 * NS_PER_S)

enum { FEWEST_IN_A_GLANCE = 6 };

void search_step_set_length(struct point_spec *spec, int64_t requests) {
    if (spec->kind != LOAD_RATE) {
        /* It is the SLO that a step must settle, and not the throughput's last percent. */
        spec->measure.requests =
            max_i64(max_i64(requests, 2 * llround(spec->load)), FEWEST_IN_A_GLANCE);
        spec->measure.precision = 0;
    } else if (requests) {
        spec->measure = (struct stage_length){requests, SHORTEST_FULL_STEP_NS, .request_times = 8};
    } else {
        spec->measure = (struct stage_length){FEWEST_IN_A_GLANCE, GLANCE_NS, .request_times = 3};
    }
}

static void note(void *context, int64_t ordinal, const struct request_record *request) {
    struct step_watch *watch = context;
    for (size_t i = 0; ordinal >= 0 && i < watch->clauses.count; i++)
        watch->misses[i] += goodput_strain(request, watch->slo, watch->clauses.items[i].terms) > 1;
}

static struct request_record if_cancelled(const struct flight *flight, int64_t now_ns) {
    struct request_record request = request_record_new(STAGE_MEASURE);
    request.outcome = OUTCOME_CANCELLED;
    request.start_ns = flight->start_ns;
    request.first_ns = request.first_answer_ns = flight->first_ns;
    request.done_ns = now_ns;
    request.asked_output_tokens = flight->output_tokens;
    return request;
}

static enum watch_answer judge(void *context, const struct watch_view *view) {
    const struct step_watch *watch = context;
    if (!view->window_start_ns || view->now_ns - view->window_start_ns < SHORTEST_HOPELESS_NS ||
        view->started < watch->fewest_misses)
        return WATCH_GO_ON;
    for (size_t i = 0; i < watch->clauses.count; i++) {
        const struct slo_clause *clause = &watch->clauses.items[i];
        int64_t misses = watch->misses[i];
        const struct flight *flight;
        TAILQ_FOREACH (flight, view->flights, place) {
            if (flight->ordinal < 0)
                continue;
            struct request_record request = if_cancelled(flight, view->now_ns);
            misses += goodput_strain(&request, watch->slo, clause->terms) > 1;
        }
        /* Half of those that must keep to it have missed, or far more than the whole step may. */
        double planned = (double)max_i64(watch->planned_requests, view->started);
        if (misses >= watch->fewest_misses &&
            ((double)misses > (1 - clause->share / 2) * (double)view->started ||
             (double)misses > fmax(5 * (1 - clause->share), 0.2) * planned))
            return WATCH_ABANDON;
    }
    return WATCH_GO_ON;
}

struct point_watcher step_watch_begin(struct step_watch *watch, const struct point_spec *spec,
                                      const struct point_rules *rules) {
    double by_time = spec->kind == LOAD_RATE
                         ? point_spec_requests_per_s(spec) * ns_to_s(spec->measure.duration_ns)
                         : 0;
    /* One burst of random arrivals can make a few dozen requests miss, at a rate that holds. */
    *watch = (struct step_watch){&rules->slo, slo_clauses_of(&rules->slo, rules->attainment),
                                 max_i64(spec->measure.requests, llround(by_time)),
                                 .fewest_misses = point_spec_is_random(spec) ? 30 : 10};
    return (struct point_watcher){note, judge, watch};
}
