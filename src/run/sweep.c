#include "run/sweep.h"

#include <inttypes.h>
#include <math.h>

#include "base/memory.h"

#define DEFAULT_DURATION_NS (10 * NS_PER_S)

enum {
    OWN_FILES = 32,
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

bool sweep_init(struct sweep *sweep, const struct plan *plan, int64_t file_limit,
                struct error *err) {
    const struct number_list *loads = loads_of(plan);
    *sweep = (struct sweep){.plan = plan, .repeat = 1};
    sweep->steps = alloc_zeroed(plan->lengths.count, sizeof *sweep->steps);
    for (size_t i = 0; i < plan->lengths.count; i++)
        sweep->steps[i] = loads->count ? loads->count : OPEN_SWEEP_STEPS;
    int64_t streams = max_i64(plan->max_concurrency, 1);
    for (size_t i = 0; kind_of(plan) != LOAD_RATE && i < loads->count; i++)
        streams = max_i64(streams, llround(loads->items[i]));
    if (!loads->count)
        streams = 1 << (OPEN_SWEEP_STEPS - 1);
    if (streams + OWN_FILES > file_limit)
        return fail(err,
                    "%" PRId64 " streams need %" PRId64 " open files, but the limit is %" PRId64
                    "; raise the hard limit (ulimit -Hn), or ask for fewer streams",
                    streams, streams + OWN_FILES, file_limit);
    return true;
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

static void add_range(struct buf *label, const char *name, struct range range) {
    buf_printf(label, " %s=%d", name, range.min);
    if (range.max > range.min)
        buf_printf(label, "-%d", range.max);
}

static void describe(const struct sweep *sweep, struct point_spec *spec) {
    const struct plan *plan = sweep->plan;
    const struct number_list *loads = loads_of(plan);
    *spec =
        (struct point_spec){.repeat = sweep->repeat,
                            .kind = kind_of(plan),
                            .load = loads->count ? loads->items[sweep->step] : 1 << sweep->step,
                            .arrival_shape = plan->arrival_shape,
                            .max_concurrency = (int32_t)plan->max_concurrency,
                            .lengths = plan->lengths.items[sweep->pair],
                            .window = strcmp(plan->window, "whole") ? WINDOW_STEADY : WINDOW_WHOLE};
    set_extents(plan, spec);
    struct buf label = {0};
    buf_printf(&label, "%s=%.10g", load_kind_name(spec->kind), spec->load);
    add_range(&label, "in", spec->lengths.input);
    add_range(&label, "out", spec->lengths.output);
    snprintf(spec->label, sizeof spec->label, "%s", buf_text(&label));
    buf_fini(&label);
}

static void end_open_sweep_at_plateau(struct sweep *sweep, const struct summary *previous) {
    /* Without counts, requests stand in for tokens. */
    double speed = summary_output_tokens_per_s(previous);
    if (isnan(speed))
        speed = ratio(previous->work.requests, previous->work.seconds);
    if (speed > (sweep->step ? sweep->best_speed * least_growth : 0))
        sweep->best_speed = speed;
    else
        sweep->steps[sweep->pair] = sweep->step + 1;
}

bool sweep_next(struct sweep *sweep, const struct summary *previous, struct point_spec *spec) {
    const struct plan *plan = sweep->plan;
    if (previous && !loads_of(plan)->count && sweep->repeat == 1)
        end_open_sweep_at_plateau(sweep, previous);
    if (previous && ++sweep->step == sweep->steps[sweep->pair]) {
        sweep->step = 0;
        sweep->pair = (sweep->pair + 1) % plan->lengths.count;
        sweep->repeat += !sweep->pair;
    }
    if (sweep->repeat > plan->repeats)
        return false;
    describe(sweep, spec);
    return true;
}

size_t sweep_point_count(const struct sweep *sweep) {
    size_t count = 0;
    for (size_t i = 0; i < sweep->plan->lengths.count; i++)
        count += sweep->steps[i] * (size_t)sweep->plan->repeats;
    return loads_of(sweep->plan)->count || sweep->repeat > 1 ? count : 0;
}

void sweep_fini(struct sweep *sweep) { free(sweep->steps); }
