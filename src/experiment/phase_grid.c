/* The points of `llmdyno phases`. */
#include "analysis/phases.h"
#include "base/memory.h"
#include "experiment/experiment.h"
/* Long enough for a power meter; the simulated one is exact. */
#define METERED_NS (5 * NS_PER_S)
#define SIMULATED_METERED_NS NS_PER_S

enum {
    DEFAULT_LENGTHS = 6,
    LONGEST_DEFAULT_TOKENS = 4096,
    CALIBRATION_TOKENS = 512,
    DECODE_TOKENS = 64,
    /* The smallest prefill chunk of common engines. Earlier requests decode a token with each
       chunk. */
    CHUNK_TOKENS = 512,
    PREFILL_ROUNDS = 5,
    DECODE_ROUNDS = 3,
    MOST_STALLED_STREAMS = 4,
    MOST_STALLED_TOKENS = 512,
};
static const double default_batches[] = {1, 4, 16, 64};
/* The defaults stop where a slow server would keep the user waiting. */
static const double slowest_prefill_ms = 2500, slowest_round_ms = 4000;

struct length {
    int32_t tokens;
    double prefill_ms, decode_ms_per_token;
};

struct grid {
    const struct plan *plan;
    struct run *run;
    const struct server *server;
    const struct result *result;
    struct error *err;
    bool lengths_given, streams;
    struct length *lengths; /* that were measured, the shortest first */
    size_t length_count;
    int64_t largest_batch; /* that ran together at the shortest length */
};

static int32_t room_for_output(const struct grid *grid, int32_t input_tokens) {
    int32_t context = grid->server->context_tokens;
    return context ? context - input_tokens : MAX_LENGTH_TOKENS;
}

static struct point_spec spec_of(const struct grid *grid, enum role role, int64_t batch,
                                 int32_t input, int32_t output) {
    struct run *run = grid->run;
    int64_t rounds = grid->plan->load.rounds, least_ns = 0;
    if (!rounds) {
        rounds = role == ROLE_PREFILL && batch == 1 ? PREFILL_ROUNDS : DECODE_ROUNDS;
        least_ns = NS_PER_S / 4; /* quick rounds are noisy, and cheap to repeat */
    }
    if (run_has_meters(run))
        least_ns = grid->server->simulated ? SIMULATED_METERED_NS : METERED_NS;
    return (struct point_spec){.repeat = 1,
                               .role = role,
                               .kind = LOAD_BATCH,
                               .load = (double)batch,
                               .lengths = {{input, .max = input}, {output, .max = output}},
                               .window = WINDOW_WHOLE,
                               .warmup = {.requests = batch},
                               .measure = {.requests = rounds * batch, least_ns}};
}

/* NULL if the run must stop. The summary moves at the next point. */
static const struct summary *measure(struct grid *grid, struct point_spec spec) {
    point_spec_set_label(&spec);
    return run_measure(grid->run, &spec, 0, grid->err)
               ? &grid->result->points[grid->result->point_count - 1]
               : NULL;
}

/* How many tokens a batch's first request may decode before its last one starts decoding. */
static int64_t overlap_tokens(int64_t batch, int32_t input) {
    return batch > 1 ? 2 + (batch - 1) * input / CHUNK_TOKENS : 0;
}

static int32_t decode_tokens_for(const struct grid *grid, int64_t batch, int32_t input) {
    const struct plan *plan = grid->plan;
    if (plan->workload.output_tokens.count)
        return plan->workload.output_tokens.items[0].min;
    return (int32_t)min_i64(DECODE_TOKENS + overlap_tokens(batch, input),
                            room_for_output(grid, input));
}

static bool measure_prefill(struct grid *grid, int32_t tokens) {
    if (grid->server->count_tokens > 1)
        return fail(grid->err, "the server refuses a reply of one token, which is how prefill is "
                               "timed; llmdyno run gives its TTFT and TPOT");
    const struct summary *point = measure(grid, spec_of(grid, ROLE_PREFILL, 1, tokens, 1));
    if (point)
        APPEND(grid->lengths, grid->length_count) =
            (struct length){tokens, point->rounds.duration_ms.p50, NAN};
    return point;
}

static int by_tokens(const void *left, const void *right) {
    return ((const struct range *)left)->min - ((const struct range *)right)->min;
}

static bool profile_given_lengths(struct grid *grid) {
    struct range_list sorted = {0};
    for (size_t i = 0; i < grid->plan->workload.input_tokens.count; i++)
        APPEND(sorted.items, sorted.count) = grid->plan->workload.input_tokens.items[i];
    qsort(sorted.items, sorted.count, sizeof *sorted.items, by_tokens);
    struct range span = {sorted.items[0].min, .max = sorted.items[sorted.count - 1].min};
    int32_t output = grid->plan->workload.output_tokens.count ? decode_tokens_for(grid, 1, 0)
                                                              : DECODE_TOKENS / 8;
    bool ok = run_check_context(grid->run, span.max + output, grid->err) &&
              run_prepare_lengths(grid->run, span, grid->err);
    for (size_t i = 0; ok && i < sorted.count; i++)
        ok = measure_prefill(grid, sorted.items[i].min);
    free(sorted.items);
    return ok;
}

static bool profile_default_lengths(struct grid *grid) {
    struct run *run = grid->run;
    int32_t output = decode_tokens_for(grid, 1, 0);
    if (!grid->plan->workload.output_tokens.count)
        output = (int32_t)min_i64(output, room_for_output(grid, 0) / 4);
    int32_t longest = (int32_t)min_i64(LONGEST_DEFAULT_TOKENS, room_for_output(grid, output));
    int32_t calibrated = (int32_t)min_i64(longest, CALIBRATION_TOKENS);
    if (!run_check_context(run, output + CALIBRATION_TOKENS / 16, grid->err) ||
        !run_prepare_lengths(run, (struct range){calibrated, .max = calibrated}, grid->err))
        return false;
    for (int halvings = DEFAULT_LENGTHS - 1; halvings >= 0; halvings--) {
        int32_t tokens = longest >> halvings;
        if (halvings && tokens < 2 * prompts_shared_tokens(&run_workload(run)->prompts))
            continue;
        /* A server that does not say its limit shows it by refusing. */
        if (grid->length_count && !grid->server->context_tokens &&
            !run_prompt_fits(run, tokens + output))
            break;
        if (!measure_prefill(grid, tokens))
            return false;
        if (grid->length_count > 3 &&
            grid->lengths[grid->length_count - 1].prefill_ms > slowest_prefill_ms)
            break;
    }
    return true;
}

/* The same replies once more, unstreamed, to hold one method against the other. */
static bool measure_by_difference(struct grid *grid, struct point_spec decode) {
    struct point_spec prefill = spec_of(grid, ROLE_PREFILL, 1, decode.lengths.input.min, 1);
    prefill.whole_replies = decode.whole_replies = true;
    return measure(grid, prefill) && measure(grid, decode);
}

/* Sets `together` to whether the server ran the whole batch at once. */
static bool measure_decode(struct grid *grid, struct length *length, int64_t batch,
                           bool *together) {
    struct point_spec spec = spec_of(grid, ROLE_DECODE, batch, length->tokens,
                                     decode_tokens_for(grid, batch, length->tokens));
    const struct summary *point = measure(grid, spec);
    if (!point)
        return false;
    size_t index = grid->result->point_count - 1;
    *together = batch == 1 || point_ran_together(point, NULL);
    bool is_first = length == grid->lengths && batch == 1;
    if (is_first)
        grid->streams = point_streamed(point);
    if (batch == 1)
        length->decode_ms_per_token = point->whole.figures[FIGURE_TPOT].p50;

    if (is_first && grid->streams)
        return measure_by_difference(grid, spec);
    /* A batch of short replies measures prefill's part of the time or energy, which is then
     * subtracted. Those replies last until all are decoding, or steps that overlap a prefill would
     * count as decode. */
    if (batch == 1 || (grid->streams && !(*together && run_has_meters(grid->run))))
        return true;
    int32_t brief = (int32_t)min_i64(1 + overlap_tokens(batch, length->tokens),
                                     spec.lengths.output.min * 3 / 4);
    point = measure(grid, spec_of(grid, ROLE_PREFILL, batch, length->tokens, brief));
    *together = point && point_ran_together(&grid->result->points[index], point);
    return point;
}

static bool try_batch(struct grid *grid, struct length *length, int64_t batch, bool *together) {
    if (!measure_decode(grid, length, batch, together))
        return false;
    if (length == grid->lengths && *together)
        grid->largest_batch = max_i64(grid->largest_batch, batch);
    return true;
}

static bool profile_decode_at(struct grid *grid, struct length *length) {
    const struct number_list *given = &grid->plan->load.batch;
    int32_t slots = grid->server->slots;
    bool together = true, ok = try_batch(grid, length, 1, &together);
    for (size_t i = 0; ok && i < given->count; i++)
        ok = given->items[i] == 1 || try_batch(grid, length, llround(given->items[i]), &together);
    for (size_t i = 1, last = 1; ok && together && !given->count && i < COUNT_OF(default_batches);
         i++) {
        size_t batch = (size_t)(slots ? fmin(default_batches[i], slots) : default_batches[i]);
        if (batch == last || (double)batch * length->prefill_ms > slowest_round_ms ||
            (length != grid->lengths && (int64_t)batch > grid->largest_batch))
            break;
        ok = try_batch(grid, length, (int64_t)batch, &together);
        last = batch;
    }
    return ok;
}

static bool profile_interference(struct grid *grid) {
    const struct length *shortest = grid->lengths,
                        *longest = &grid->lengths[grid->length_count - 1];
    if (!grid->streams || grid->server->slots == 1)
        return true;
    /* The streams must outlast the prefill even if it does not hold them up. */
    double steps =
        fmin(1.5 * longest->prefill_ms / shortest->decode_ms_per_token, MOST_STALLED_TOKENS);
    int32_t output = (int32_t)min_i64(DECODE_TOKENS / 2 + llround(fmax(steps, 0)),
                                      room_for_output(grid, shortest->tokens));
    struct point_spec spec = spec_of(grid, ROLE_INTERFERENCE,
                                     clamp_i64(grid->largest_batch - 1, 1, MOST_STALLED_STREAMS),
                                     shortest->tokens, output);
    spec.interfering_tokens = longest->tokens;
    return measure(grid, spec);
}

static bool profile(struct experiment *experiment, struct error *err) {
    struct grid grid = {.plan = experiment->plan,
                        .run = experiment->run,
                        .server = run_server(experiment->run),
                        .result = experiment->result,
                        .err = err,
                        .lengths_given = experiment->plan->workload.input_tokens.count > 0};
    bool ok = grid.lengths_given ? profile_given_lengths(&grid) : profile_default_lengths(&grid);
    size_t last = grid.length_count - 1;
    for (size_t i = 0; ok && i < grid.length_count; i++)
        if (grid.lengths_given || i == 0 || i == (last + 1) / 2 || i == last)
            ok = profile_decode_at(&grid, &grid.lengths[i]);
    ok = ok && grid.length_count && profile_interference(&grid);
    free(grid.lengths);
    return ok;
}

static int64_t most_streams(const struct plan *plan) {
    int64_t most = llround(default_batches[COUNT_OF(default_batches) - 1]);
    for (size_t i = 0; i < plan->load.batch.count; i++)
        most = max_i64(most, llround(plan->load.batch.items[i]));
    return most;
}

const struct design phase_grid_design = {most_streams, .measure = profile};
