#include "experiment/specs.h"

#include <math.h>

#define DEFAULT_DURATION_NS (10 * NS_PER_S)

enum { WARMUP_PER_STREAM = 2, MEASURED_PER_STREAM = 5, FEWEST_AT_A_RATE = 10 };

static struct stage_length stage_length_of(const struct amount *amount, int64_t streams,
                                           bool counts_rounds) {
    return (struct stage_length){.requests = amount->count *
                                             (amount->per_stream || counts_rounds ? streams : 1),
                                 amount->duration_ns};
}

static struct stage_length warmup_of(const struct plan *plan, const struct point_spec *spec,
                                     int64_t streams) {
    if (plan->load.warmup.given)
        return stage_length_of(&plan->load.warmup, streams, spec->kind == LOAD_BATCH);
    if (spec->kind == LOAD_TRACE)
        return (struct stage_length){0};
    /* A conversation at a rate takes this long to reach its last turn. */
    if (spec->kind == LOAD_RATE)
        return (struct stage_length){.duration_ns = (spec->turns - 1) * spec->think_ns,
                                     .request_times = fmax(WARMUP_PER_STREAM, spec->turns)};
    return (struct stage_length){.requests = max_i64(WARMUP_PER_STREAM, spec->turns) * streams};
}

static struct stage_length measure_of(const struct experiment *experiment,
                                      const struct point_spec *spec, int64_t streams) {
    const struct plan *plan = experiment->plan;
    struct stage_length asked = stage_length_of(&plan->load.requests, streams, false);
    int64_t rows = (int64_t)run_workload(experiment->run)->trace.row_count;
    if (spec->kind == LOAD_TRACE)
        return (struct stage_length){
            .requests = plan->load.requests.given ? min_i64(rows, asked.requests) : rows};
    if (plan->load.requests.given)
        return asked;
    if (plan->load.rounds || plan->load.duration_ns)
        return (struct stage_length){.requests = plan->load.rounds * streams,
                                     plan->load.duration_ns};
    if (spec->kind == LOAD_RATE)
        return (struct stage_length){FEWEST_AT_A_RATE, DEFAULT_DURATION_NS,
                                     .request_times = MEASURED_PER_STREAM};
    /* Later turns are longer, so each must have its fair share of the window. */
    return (struct stage_length){MEASURED_PER_STREAM * streams, DEFAULT_DURATION_NS,
                                 .step = spec->turns > 1 ? spec->turns * streams : 0};
}

struct point_spec spec_for(const struct experiment *experiment, struct lengths lengths, double load,
                           int repeat) {
    const struct plan *plan = experiment->plan;
    struct point_spec spec = {
        .repeat = repeat,
        .kind = plan->load.kind,
        .load = load,
        .arrival_shape = plan->load.arrival_shape,
        .exact_rate = plan->load.exact_rate ||
                      plan->load.find_max, /* or luck in the gaps would be part of its answer */
        .max_concurrency = (int32_t)plan->load.max_concurrency,
        .source = plan->workload.trace     ? SOURCE_TRACE
                  : plan->workload.dataset ? SOURCE_DATASET
                                           : SOURCE_SYNTHETIC,
        .lengths = lengths,
        .turns = (int32_t)plan->workload.turns,
        .think_ns = plan->workload.think_ns,
        .window = plan->load.window_kind};
    int64_t streams = load_is_open(spec.kind) ? plan->load.max_concurrency : llround(load);
    spec.warmup_batch =
        (int32_t)max_i64(plan->load.warmup_batch, spec.kind == LOAD_BATCH ? streams : 0);
    spec.warmup = warmup_of(plan, &spec, max_i64(streams, spec.warmup_batch));
    if (experiment->has_other_ranks && !plan->load.warmup.given)
        spec.warmup = (struct stage_length){.duration_ns = plan->load.duration_ns / 4};
    spec.measure = measure_of(experiment, &spec, streams);
    point_spec_set_label(&spec);
    return spec;
}
