#include "run/sweep.h"

#include <math.h>

#include "base/memory.h"
#include "run/point.h"

#define DEFAULT_DURATION_NS (10 * NS_PER_S)

enum {

    OPEN_SWEEP_STEPS = 9, /* 1 to 256 */
    WARMUP_PER_STREAM = 2,
    MEASURED_PER_STREAM = 5,
    FEWEST_AT_A_RATE = 10,
};
static const double least_growth = 1.05;

static enum load_kind kind_of(const struct plan *plan) {
    return plan->rate.count ? LOAD_RATE : plan->batch.count ? LOAD_BATCH : LOAD_CONCURRENCY;
}

static const struct number_list *loads_of(const struct plan *plan) {
    return (const struct number_list *[]){&plan->concurrency, &plan->batch,
                                          &plan->rate}[kind_of(plan)];
}

static int64_t most_streams(const struct plan *plan) {
    const struct number_list *loads = loads_of(plan);
    int64_t streams = loads->count ? plan->max_concurrency : 1 << (OPEN_SWEEP_STEPS - 1);
    for (size_t i = 0; kind_of(plan) != LOAD_RATE && i < loads->count; i++)
        streams = max_i64(streams, llround(loads->items[i]));
    return streams;
}

static struct extent extent_of(const struct amount *amount, int64_t streams, bool counts_rounds) {
    return (struct extent){amount->count * (amount->per_stream || counts_rounds ? streams : 1),
                           amount->duration_ns, 0};
}

static void set_extents(const struct plan *plan, struct point_spec *spec) {
    bool is_rate = spec->kind == LOAD_RATE;
    int64_t streams = is_rate ? plan->max_concurrency : llround(spec->load);
    if (plan->warmup.given)
        spec->warmup = extent_of(&plan->warmup, streams, spec->kind == LOAD_BATCH);
    else
        spec->warmup = is_rate ? (struct extent){0, 0, WARMUP_PER_STREAM}
                               : (struct extent){WARMUP_PER_STREAM * streams, 0, 0};
    if (plan->requests.given)
        spec->measure = extent_of(&plan->requests, streams, false);
    else if (plan->rounds || plan->duration_ns)
        spec->measure = (struct extent){plan->rounds * streams, plan->duration_ns, 0};
    else if (is_rate)
        spec->measure = (struct extent){FEWEST_AT_A_RATE, DEFAULT_DURATION_NS, MEASURED_PER_STREAM};
    else
        spec->measure = (struct extent){MEASURED_PER_STREAM * streams, DEFAULT_DURATION_NS, 0};
}

static struct point_spec spec_of(const struct plan *plan, int repeat, size_t pair, size_t step) {
    const struct number_list *loads = loads_of(plan);
    struct point_spec spec = {.repeat = repeat,
                              .kind = kind_of(plan),
                              .load = loads->count ? loads->items[step] : 1 << step,
                              .arrival_shape = plan->arrival_shape,
                              .max_concurrency = (int32_t)plan->max_concurrency,
                              .lengths = plan->lengths.items[pair],
                              .window =
                                  strcmp(plan->window, "whole") ? WINDOW_STEADY : WINDOW_WHOLE};
    set_extents(plan, &spec);
    point_spec_set_label(&spec);
    return spec;
}

/* Without counts, requests stand in for tokens. */
static double speed_of(const struct summary *point) {
    double speed = summary_output_tokens_per_s(point);
    return isnan(speed) ? ratio(point->work.requests, point->work.seconds) : speed;
}

/* An open sweep finds out its number of `steps` in its first repeat. */
static bool sweep_loads(struct run *run, int repeat, size_t pair, size_t *steps,
                        struct error *err) {
    const struct plan *plan = run->plan;
    size_t listed = loads_of(plan)->count,
           point_count = listed * plan->lengths.count * (size_t)plan->repeats;
    if (repeat == 1)
        *steps = listed ? listed : OPEN_SWEEP_STEPS;
    double best_speed = 0;
    for (size_t step = 0; step < *steps; step++) {
        struct point_spec spec = spec_of(plan, repeat, pair, step);
        if (!run_point(run, &spec, point_count, err))
            return false;
        double speed = speed_of(&run->result.points[run->result.point_count - 1]);
        if (!listed && repeat == 1 && !(speed > best_speed * least_growth))
            *steps = step + 1;
        best_speed = speed;
    }
    return true;
}

static bool sweep(struct run *run, struct error *err) {
    const struct lengths_list *pairs = &run->plan->lengths;
    struct range input = pairs->items[0].input;
    for (const struct lengths *pair = pairs->items; pair < pairs->items + pairs->count; pair++) {
        if (!run_check_context(run, pair->input.max + pair->output.max, err))
            return false;
        input.min = (int32_t)min_i64(input.min, pair->input.min);
        input.max = (int32_t)max_i64(input.max, pair->input.max);
    }
    size_t *steps = alloc_zeroed(pairs->count, sizeof *steps);
    bool ok = run_prepare(run, input, err);
    for (int repeat = 1; ok && repeat <= run->plan->repeats; repeat++)
        for (size_t pair = 0; ok && pair < pairs->count; pair++)
            ok = sweep_loads(run, repeat, pair, &steps[pair], err);
    free(steps);
    return ok;
}

const struct run_program sweep_program = {most_streams, sweep};
