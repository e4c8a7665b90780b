#include "load/plan_stages.h"

#include "base/memory.h"

/* So that the gaps of every segment fit into one line of points.jsonl. */
enum { JOINED_BUCKETS = 8 };

double plan_stages_first_rate(const struct point_spec *spec) {
    return spec->rate_plan.count ? spec->rate_plan.segments->from_per_s : spec->load;
}

bool plan_stages_begin(struct scheduler *scheduler, struct arrivals *arrivals) {
    const struct stage_tracker *stages = &scheduler->stages;
    if (!stages->plan_start_ns || scheduler->window_start_ns)
        return false;
    if (stages->spec->window == WINDOW_STEADY)
        scheduler->window_end_ns = stages->plan_end_ns;
    scheduler->window_start_ns = stages->plan_start_ns;
    arrivals_follow_plan(arrivals, &stages->spec->rate_plan, arrivals->place,
                         stages->plan_start_ns);
    scheduler->wakes_workers = true;
    return true;
}

bool plan_stages_go_on(const struct scheduler *scheduler, int64_t now_ns) {
    return now_ns < scheduler->stages.plan_end_ns && !scheduler->stages.cap;
}

bool plan_stages_drain_is_too_long(const struct scheduler *scheduler, int64_t now_ns) {
    const struct stage_tracker *stages = &scheduler->stages;
    int64_t longest_ns =
        max_i64(max_i64(stages->plan_end_ns - stages->plan_start_ns, SHORTEST_CAP_NS),
                CAP_IN_LATENCIES * stages->early_latency_ns);
    if (!stages->plan_end_ns || stages->spec->window == WINDOW_WHOLE || !stages->succeeded ||
        now_ns - stages->plan_end_ns < longest_ns)
        return false;
    /* One that is already answering is merely long. */
    const struct flight *flight;
    TAILQ_FOREACH (flight, &scheduler->flights, place)
        if (!flight->first_ns)
            return true;
    return stages->unfinished > scheduler->in_flight || stages->stage == STAGE_MEASURE;
}

void plan_stages_count_output(const struct scheduler *scheduler, struct dispatch *dispatch,
                              int64_t at_ns, int64_t tokens) {
    const struct rate_plan *plan = &scheduler->point->spec.rate_plan;
    int64_t start_ns = plan->count ? scheduler->window_start_ns : 0;
    size_t segment =
        start_ns && at_ns >= start_ns ? rate_plan_find(plan, at_ns - start_ns) : SIZE_MAX;
    int64_t end_ns = segment < plan->count ? scheduler->window_end_ns : 0;
    if (segment < plan->count && (!end_ns || at_ns < end_ns))
        dispatch->segment_tokens[segment] += (int32_t)tokens;
}

void plan_stages_log(struct scheduler *scheduler, const struct dispatch *dispatch,
                     const struct reply_view *reply) {
    const struct rate_plan *plan = &scheduler->point->spec.rate_plan;
    const struct request_record *request = &dispatch->record;
    struct segment_log *log = &scheduler->point->segment_log;
    int64_t tokens = dispatch->slot->flight.token_estimate;
    for (size_t i = 0; i < plan->count; i++)
        if (dispatch->segment_tokens[i] && dispatch->segment_tokens[i] < tokens)
            APPEND(log->crossings, log->crossing_count) = (struct crossing){
                request->id, (int32_t)i, (double)dispatch->segment_tokens[i] / (double)tokens};
    if (!plan->count || !record_is_measured_ok(request) || !reply->gap_count)
        return;
    struct histogram *itl = segment_log_itl(
        log, rate_plan_segment_due(plan, request->start_ns - scheduler->window_start_ns));
    for (int64_t i = 0; i < reply->gap_count; i++) {
        itl->buckets[reply->gap_buckets[i] / JOINED_BUCKETS * JOINED_BUCKETS +
                     JOINED_BUCKETS / 2]++;
        tally_add(&itl->tally, histogram_bucket_ns(reply->gap_buckets[i]));
    }
}
