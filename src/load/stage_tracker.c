#include "load/stage_tracker.h"

#include <math.h>

void stage_tracker_init(struct stage_tracker *stages, const struct point_spec *spec,
                        int64_t fixed_start_ns) {
    *stages = (struct stage_tracker){
        .spec = spec, .fixed_start_ns = fixed_start_ns, .stage = STAGE_WARMUP};
}

int64_t stage_tracker_mean_latency_ns(const struct stage_tracker *stages) {
    /* Instant refusals would make a request look short. */
    if (stages->succeeded)
        return stages->succeeded_latency_ns / stages->succeeded;
    return stages->finished ? stages->finished_latency_ns / stages->finished : 0;
}

static const struct stage_length *stage_length_of(const struct stage_tracker *stages) {
    return stages->stage == STAGE_WARMUP ? &stages->spec->warmup : &stages->spec->measure;
}

static int64_t time_left_ns(const struct stage_tracker *stages, int64_t at_ns) {
    const struct stage_length *length = stage_length_of(stages);
    if (stages->fixed_start_ns)
        return stages->fixed_start_ns + stages->spec->warmup.duration_ns +
               (stages->stage == STAGE_WARMUP ? 0 : length->duration_ns) - at_ns;
    /* Under overload the mean keeps growing, and a stage that chased it would never end. */
    int64_t latency_ns = stages->warm_latency_ns;
    if (stages->stage == STAGE_WARMUP)
        latency_ns = stages->is_overloaded ? 0 : stage_tracker_mean_latency_ns(stages);
    int64_t needed_ns =
        max_i64(length->duration_ns, llround(length->request_times * (double)latency_ns));
    return needed_ns - (stages->admitted ? at_ns - stages->stage_start_ns : 0);
}

static bool has_had_enough(const struct stage_tracker *stages, int64_t at_ns) {
    const struct stage_length *length = stage_length_of(stages);
    if (stages->stage == STAGE_WARMUP && length->request_times > 0 && !stages->finished)
        return false;
    return stages->admitted >= length->requests &&
           (!length->step || stages->admitted % length->step == 0) &&
           time_left_ns(stages, at_ns) <= 0;
}

static void enter(struct stage_tracker *stages, enum stage stage) {
    stages->stage = stage;
    stages->admitted = 0;
    stages->draining = false;
}

void stage_tracker_advance(struct stage_tracker *stages, int64_t at_ns) {
    if (stages->stage == STAGE_WARMUP && (stages->draining || has_had_enough(stages, at_ns))) {
        stages->warm_latency_ns = stage_tracker_mean_latency_ns(stages);
        stages->draining = stages->spec->window == WINDOW_WHOLE && stages->unfinished;
        if (!stages->draining)
            enter(stages, STAGE_MEASURE);
    }
    if (stages->stage == STAGE_MEASURE && (stages->admitted || stages->fixed_start_ns) &&
        has_had_enough(stages, at_ns))
        enter(stages, STAGE_COOLDOWN);
}

bool stage_tracker_wants_more(const struct stage_tracker *stages) {
    if (stages->stage == STAGE_COOLDOWN)
        return stages->spec->window == WINDOW_STEADY && stages->measured_unfinished;
    return !stages->draining;
}

void stage_tracker_admit(struct stage_tracker *stages, int64_t at_ns) {
    if (!stages->admitted++)
        stages->stage_start_ns = at_ns;
    stages->unfinished++;
    stages->measured_unfinished += stages->stage == STAGE_MEASURE;
}

void stage_tracker_finish(struct stage_tracker *stages, const struct request_record *request) {
    int64_t latency_ns = request->done_ns - request->start_ns;
    stages->unfinished--;
    stages->measured_unfinished -= request->stage == STAGE_MEASURE;
    stages->measured_finished += request->stage == STAGE_MEASURE;
    stages->finished++;
    stages->finished_latency_ns += latency_ns;
    if (request->outcome == OUTCOME_OK) {
        stages->succeeded++;
        stages->succeeded_latency_ns += latency_ns;
    }
}

bool stage_tracker_measured_all(const struct stage_tracker *stages) {
    return stages->stage == STAGE_COOLDOWN && !stages->measured_unfinished;
}

int64_t stage_tracker_left_ns(const struct stage_tracker *stages, double start_gap_ns,
                              int64_t now_ns) {
    if (stages->stage == STAGE_COOLDOWN)
        return stage_tracker_mean_latency_ns(stages);
    double by_count_ns =
        (double)(stage_length_of(stages)->requests - stages->admitted) * start_gap_ns;
    return max_i64(max_i64(time_left_ns(stages, now_ns), llround(by_count_ns)), 0);
}
