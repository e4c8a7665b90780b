/* Stages, windows, pacers and endings, on a virtual clock. */
#include "rig.h"

#define MS NS_PER_MS

static struct point_spec at_concurrency(int64_t streams, int64_t warmup, int64_t measured) {
    return (struct point_spec){.kind = LOAD_CONCURRENCY,
                               .load = (double)streams,
                               .lengths = rig_lengths(32, 21),
                               .warmup = {.requests = warmup},
                               .measure = {.requests = measured}};
}

static struct point_spec whole(struct point_spec spec) {
    spec.window = WINDOW_WHOLE;
    return spec;
}

static struct point_spec in_batch(int64_t size, int64_t warmup_rounds, int64_t rounds) {
    struct point_spec spec = whole(at_concurrency(size, size * warmup_rounds, size * rounds));
    spec.kind = LOAD_BATCH;
    return spec;
}

static struct point_spec at_rate(double rate_per_s, int64_t warmup, int64_t measured) {
    struct point_spec spec = at_concurrency(0, warmup, measured);
    spec.kind = LOAD_RATE;
    spec.load = rate_per_s;
    return spec;
}

static struct point_spec constant(struct point_spec spec) {
    spec.arrival_shape = INFINITY;
    return spec;
}

static struct point_spec lasting(int64_t duration_ns, struct point_spec spec) {
    spec.measure.duration_ns = duration_ns;
    return spec;
}

/* With 21 tokens, a request takes 400 ms. */
static const struct rig_answer steady_answer = {.ttft_ns = 200 * MS, .gap_ns = 10 * MS};

static int64_t sent_at(const struct rig *rig, size_t number) {
    assert_true(number < rig->sent_count);
    return rig->sent[number].sent_ns - RIG_START_NS;
}

static int64_t count_in(const struct rig *rig, enum stage stage) {
    int64_t count = 0;
    FOR_EACH_REQUEST (request, rig->point)
        count += request->stage == stage;
    return count;
}

static int64_t count_with(const struct rig *rig, enum outcome outcome) {
    int64_t count = 0;
    FOR_EACH_REQUEST (request, rig->point)
        count += request->outcome == outcome;
    return count;
}

static double output_tokens_per_s(const struct rig *rig) {
    struct work work = work_in_window(rig->point, rig->summary.overloaded);
    return work.output_tokens / work.seconds;
}

#define assert_window(rig, start, end)                                        \
    do {                                                                      \
        assert_int_equal((rig).point->window_start_ns - RIG_START_NS, start); \
        assert_int_equal((rig).point->window_end_ns - RIG_START_NS, end);     \
    } while (0)

/* Closed loops. */

TEST(the_window_holds_whole_laps_and_the_load_stays_on_around_it) {
    struct rig rig = {.spec = at_concurrency(4, 6, 10), .answer = steady_answer};
    rig_run(&rig);
    assert_int_equal(rig.point->ending, ENDING_COMPLETE);
    for (size_t i = 0; i < rig.sent_count; i++) {
        assert_int_equal(rig.sent[i].stage, STAGE_WARMUP + (i >= 6) + (i >= 16));
        assert_int_equal(sent_at(&rig, i), (int64_t)i / 4 * 400 * MS);
        assert_int_equal(rig.sent[i].lag_ns, 0);
    }
    /* It opens after 8 finishes and shuts after 12 more: 6 and 10, rounded up to whole laps. */
    assert_window(rig, 800 * MS, 2000 * MS);
    assert_int_equal(rig.sent_count, 20);
    rig_fini(&rig);
}

TEST(a_stage_lasts_until_its_time_its_count_and_its_step_are_reached) {
    static const struct {
        struct stage_length measure;
        int64_t requests;
    } cases[] = {{{.requests = 4, .duration_ns = 1300 * MS}, 16},
                 {{.requests = 30, .duration_ns = 1300 * MS}, 30},
                 {{.requests = 30, .step = 12}, 36},
                 {{.request_times = 5}, 20}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig rig = {.spec = at_concurrency(4, 4, 0), .answer = steady_answer};
        rig.spec.measure = cases[i].measure;
        rig_run(&rig);
        assert_int_equal(count_in(&rig, STAGE_MEASURE), cases[i].requests);
        rig_fini(&rig);
    }
}

static void stagger(struct rig *rig, struct rig_request *request) {
    (void)rig;
    if (request->number < 8)
        request->answer.ttft_ns += (int64_t)request->number * 47 * MS;
}

static void cluster(struct rig *rig, struct rig_request *request) {
    static const int64_t offsets_ms[] = {0, 9, 21, 30, 44, 80, 95, 160};
    (void)rig;
    if (request->number < COUNT_OF(offsets_ms))
        request->answer.ttft_ns += offsets_ms[request->number] * MS;
}

TEST(staggered_streams_open_the_window_only_after_a_whole_lap) {
    struct rig rig = {.spec = at_concurrency(4, 6, 10), .answer = steady_answer, .script = stagger};
    rig_run(&rig);
    assert_window(rig, rig.sent[7].done_ns - RIG_START_NS, rig.sent[19].done_ns - RIG_START_NS);
    rig_fini(&rig);
}

TEST(throughput_is_exact_whatever_the_phases_of_the_streams) {
    void (*const scripts[])(struct rig *, struct rig_request *) = {NULL, stagger, cluster};
    for (size_t i = 0; i < 4 * COUNT_OF(scripts); i++) {
        struct rig rig = {.spec = at_concurrency(8, 16, i % 2 ? 80 : 16),
                          .answer = steady_answer,
                          .script = scripts[i / 4]};
        rig.spec.whole_replies = i / 2 % 2;
        rig_run(&rig);
        struct work work = work_in_window(rig.point, false);
        assert_near(work.requests / work.seconds, 20, 1e-9);
        assert_near(work.output_tokens / work.seconds, 21 * 20, 1e-9);
        assert_near(work.input_tokens / work.seconds, 32 * 20, 1e-9);
        rig_fini(&rig);
    }
}

TEST(whole_replies_keep_the_load_on_until_those_in_the_window_have_ended) {
    for (int is_whole = 0; is_whole < 2; is_whole++) {
        struct rig rig = {
            .spec = at_concurrency(8, 16, 16), .answer = steady_answer, .script = stagger};
        rig.spec.whole_replies = is_whole;
        rig_run(&rig);
        assert_int_equal(count_in(&rig, STAGE_COOLDOWN), is_whole ? 14 : 7);
        rig_fini(&rig);
    }
}

TEST(throughput_does_not_depend_on_the_edges_or_on_a_queue) {
    const struct point_spec specs[] = {lasting(1300 * MS, at_concurrency(8, 16, 0)),
                                       at_concurrency(24, 0, 48)};
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct rig rig = {.spec = specs[i], .costs = rig_costs(8)};
        rig.costs.prefill_ns_per_token = MS / 8; /* 32 ms for eight prompts */
        rig_run(&rig);
        assert_near(output_tokens_per_s(&rig), 8 * 21 / 0.232, 1e-9);
        rig_fini(&rig);
    }
}

static double throughput_behind_eight_slots(int64_t warmup, int64_t measured, bool whole_replies) {
    struct rig rig = {.spec = at_concurrency(11, warmup, measured), .costs = rig_costs(8)};
    rig.costs.prefill_ns_per_token = MS;
    rig.costs.overhead_ns = 1;
    rig.spec.whole_replies = whole_replies;
    rig_run(&rig);
    double per_s = output_tokens_per_s(&rig);
    rig_fini(&rig);
    return per_s;
}

TEST(more_streams_than_slots_still_gives_whole_cycles) {
    double truth = throughput_behind_eight_slots(22, 11000, false);
    assert_near(throughput_behind_eight_slots(22, 22, false), truth, 0.001 * truth);
    assert_near(throughput_behind_eight_slots(25, 22, false), truth, 0.001 * truth);
    assert_near(throughput_behind_eight_slots(22, 22, true), truth, 0.015 * truth);
}

static int64_t longest_ttft_ns(struct point_spec spec) {
    struct rig rig = {.spec = spec, .costs = rig_costs(32)};
    rig.costs.prefill_tokens_per_step = 32; /* one prompt at a time */
    rig.spec.lengths = rig_lengths(32, 50);
    rig_run(&rig);
    int64_t longest_ns = 0;
    FOR_EACH_REQUEST (request, rig.point)
        if (request->stage == STAGE_MEASURE)
            longest_ns = max_i64(longest_ns, request->first_ns - request->start_ns);
    rig_fini(&rig);
    return longest_ns;
}

TEST(the_opening_burst_stays_out_of_a_steady_window) {
    assert_int_equal(longest_ttft_ns(at_concurrency(32, 64, 32)), 20 * MS);
    assert_int_equal(longest_ttft_ns(whole(at_concurrency(32, 64, 32))), 310 * MS);
}

TEST(a_whole_window_drains_first_and_sends_nothing_extra) {
    const struct point_spec specs[] = {whole(at_concurrency(4, 6, 10)), whole(at_rate(100, 6, 10))};
    for (size_t i = 0; i < 2 * COUNT_OF(specs); i++) {
        struct rig rig = {.spec = specs[i / 2],
                          .answer = steady_answer,
                          .script = stagger,
                          .settings.workers = i % 2 ? 4 : 1,
                          .connect_ns = MS};
        rig_run(&rig);
        int64_t drained_ns = 0, end_ns = 0;
        assert_int_equal(rig.sent_count, 16);
        for (size_t n = 0; n < 16; n++) {
            assert_int_equal(rig.sent[n].stage, n < 6 ? STAGE_WARMUP : STAGE_MEASURE);
            end_ns = max_i64(end_ns, rig.sent[n].done_ns);
            drained_ns = n < 6 ? end_ns : drained_ns;
        }
        /* Every worker opens its connections before the first request of each stage. */
        assert_int_equal(sent_at(&rig, 0), rig.settings.workers * MS);
        assert_int_equal(rig.sent[6].sent_ns, drained_ns + rig.settings.workers * MS);
        assert_window(rig, sent_at(&rig, 6), end_ns - RIG_START_NS);
        rig_fini(&rig);
    }
}

/* Batches. */

TEST(a_batch_goes_in_lock_step) {
    for (int64_t workers = 1; workers <= 3; workers += 2) {
        struct rig rig = {.spec = in_batch(4, 0, 3),
                          .answer = steady_answer,
                          .script = stagger,
                          .settings.workers = workers};
        rig.spec.warmup_batch = 6;
        rig.spec.warmup.requests = 6;
        rig_run(&rig);
        static const int64_t starts_ms[] = {0, 400 + 5 * 47, 800 + 12 * 47, 1200 + 12 * 47};
        assert_int_equal(rig.sent_count, 6 + 3 * 4);
        for (size_t i = 0; i < rig.sent_count; i++) {
            size_t round = i < 6 ? 0 : 1 + (i - 6) / 4;
            assert_int_equal(rig.sent[i].round, round + 1);
            assert_int_equal(rig.sent[i].stage, round ? STAGE_MEASURE : STAGE_WARMUP);
            assert_int_equal(sent_at(&rig, i), starts_ms[round] * MS);
        }
        rig_fini(&rig);
    }
}

TEST(a_round_counts_the_gaps_in_which_all_of_it_was_decoding) {
    struct rig rig = {.spec = in_batch(3, 0, 1), .answer = steady_answer, .script = stagger};
    rig_run(&rig);
    /* All are decoding from 294 ms, and the first ends at 400 ms. */
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(rig.sent[i].together_gaps, 10);
        assert_near((double)rig.sent[i].together_ns, 100e6, 0.0005 * 100e6);
    }
    rig_fini(&rig);
}

TEST(one_prompt_interferes_with_each_round_once_it_is_decoding) {
    struct rig rig = {.spec = in_batch(2, 0, 2), .costs = rig_costs(8)};
    rig.costs.prefill_ns_per_token = MS;
    rig.spec.interfering_tokens = 500;
    rig_run(&rig);
    assert_int_equal(rig.sent_count, 6);
    for (const struct request_record *round = rig.sent; round < rig.sent + 6; round += 3) {
        assert_true(round[2].interferes && round[2].stage == STAGE_COOLDOWN);
        assert_int_equal(round[2].input_tokens, 500);
        assert_int_equal(round[2].sent_ns - round[0].first_ns, 70 * MS); /* at the eighth token */
        assert_int_equal(round[0].longest_gap_ns, 510 * MS);
        assert_near((double)round[0].together_ns, 520e6, 10.3e6);
    }
    rig_fini(&rig);
}

static void start_cold(struct rig *rig, struct rig_request *request) {
    (void)rig;
    request->answer.ttft_ns = request->number < 6 ? 250 * MS : 100 * MS;
}

TEST(a_cold_first_round_is_drift) {
    for (int64_t warmup_rounds = 2; warmup_rounds <= 3; warmup_rounds++) {
        struct rig rig = {.spec = in_batch(2, warmup_rounds, 5), .script = start_cold};
        rig.spec.whole_replies = true;
        rig_run(&rig);
        if (warmup_rounds == 2)
            assert_non_null(strstr(rig_message(&rig, CHECK_DRIFT), "--warmup"));
        else
            assert_int_equal(rig.summary.findings.count, 0);
        rig_fini(&rig);
    }
}

/* Open loops. */

TEST(a_constant_rate_does_not_slip_in_an_hour) {
    struct rig rig = {.spec = constant(lasting(3600 * NS_PER_S, at_rate(3, 0, 0))),
                      .answer = steady_answer};
    rig.spec.warmup.request_times = 2;
    rig_run(&rig);
    assert_int_equal(rig.point->ending, ENDING_COMPLETE);
    for (size_t i = 0; i < rig.sent_count; i++)
        assert_near((double)sent_at(&rig, i), (double)i * 1e9 / 3, 0.51);
    /* The warm-up lasts two latencies, and arrivals go on for one after the window. */
    assert_int_equal(count_in(&rig, STAGE_WARMUP), 3);
    assert_int_equal(count_in(&rig, STAGE_MEASURE), 10800);
    assert_int_equal(count_in(&rig, STAGE_COOLDOWN), 1);
    assert_window(rig, NS_PER_S, sent_at(&rig, 10802));
    assert_near(rig.summary.rates.offered_per_s, 3, 1e-9);
    assert_near(rig.summary.rates.achieved_per_s, 3, 1e-3);
    assert_int_equal(rig.summary.findings.count, 0);
    rig_fini(&rig);
}

TEST(waiting_behind_the_cap_counts_as_latency_and_not_as_our_lag) {
    struct rig rig = {
        .spec = constant(at_rate(10, 0, 8)), .answer = steady_answer, .settings.workers = 2};
    rig.spec.max_concurrency = 1;
    rig_run(&rig);
    assert_int_equal(rig.peak_in_flight, 1);
    for (size_t i = 0; i < 8; i++) {
        assert_int_equal(rig.sent[i].start_ns - RIG_START_NS, (int64_t)i * 100 * MS);
        assert_int_equal(sent_at(&rig, i), (int64_t)i * 400 * MS);
        assert_int_equal(rig.sent[i].lag_ns, 0);
    }
    rig_fini(&rig);
}

TEST(an_exact_rate_is_offered_wherever_the_window_begins) {
    for (size_t warmup = 3; warmup < 60; warmup += 14) {
        struct rig rig = {.spec = at_rate(100, (int64_t)warmup, 50), .answer = steady_answer};
        rig.spec.exact_rate = true;
        rig_run(&rig);
        assert_near((double)(sent_at(&rig, warmup + 49) - sent_at(&rig, warmup - 1)), 5e8, 1);
        rig_fini(&rig);
    }
}

TEST(a_whole_window_at_an_exact_rate_spans_as_long_as_vllms) {
    struct rig rig = {.spec = whole(at_rate(100, 0, 50)), .answer = steady_answer};
    rig.spec.exact_rate = true;
    rig_run(&rig);
    assert_near((double)sent_at(&rig, 49), 5e8, 1);
    rig_fini(&rig);
}

static void delay_the_thirtieth(struct rig *rig, struct rig_request *request) {
    (void)rig;
    if (request->number == 29)
        request->answer.ttft_ns = 10 * NS_PER_S;
}

TEST(arrivals_stop_one_latency_after_the_window_however_slow_its_last_request) {
    struct rig rig = {.spec = constant(at_rate(10, 10, 20)),
                      .answer = steady_answer,
                      .script = delay_the_thirtieth};
    rig_run(&rig);
    assert_int_equal(count_in(&rig, STAGE_COOLDOWN), 4);
    assert_int_equal(count_with(&rig, OUTCOME_OK), 34);
    rig_fini(&rig);
}

TEST(a_trace_is_replayed_at_its_times_and_speed) {
    struct trace_row rows[] = {
        {.at_ns = 0, .input_tokens = 10, .output_tokens = 3, .number = 2},
        {.at_ns = 0, .input_tokens = 20, .output_tokens = 4, .number = 1},
        {.at_ns = 900 * MS, .input_tokens = 30, .output_tokens = 5, .number = 4}};
    struct rig rig = {
        .spec = {.kind = LOAD_TRACE, .load = 2, .window = WINDOW_WHOLE, .measure = {.requests = 3}},
        .answer = steady_answer,
        .trace_rows = rows,
        .trace_row_count = 3};
    rig_run(&rig);
    assert_int_equal(rig.sent_count, 3);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(sent_at(&rig, i), rows[i].at_ns / 2);
        assert_int_equal(rig.sent[i].input_tokens, rows[i].input_tokens);
        assert_int_equal(rig.sent[i].output_tokens, rows[i].output_tokens);
        assert_int_equal(rig.sent[i].row, rows[i].number);
    }
    rig_fini(&rig);
}

TEST(spare_connections_cover_the_arrivals_while_others_open) {
    for (int32_t cap = 0; cap <= 5; cap += 5) {
        struct rig rig = {
            .spec = at_rate(1000, 0, 100), .answer = steady_answer, .connect_ns = 9 * MS};
        rig.spec.max_concurrency = cap;
        rig_run(&rig);
        assert_int_equal(rig.workers[0].most_spares, cap ? 4 : 2 + 3 * 10);
        rig_fini(&rig);
    }
}

/* Overload. Four slots serve 4 requests in about 210 ms, which is 19 per second. */

static void run_overloaded(struct rig *rig) {
    rig->costs = rig_costs(4);
    rig->stop_ns = RIG_START_NS + 1000 * NS_PER_S;
    rig_run(rig);
}

/* The tokens of the four requests that were cancelled while decoding do not count. */
static void assert_at_capacity(const struct rig *rig) {
    struct work work = work_in_window(rig->point, true);
    assert_near(work.output_tokens, 400 * work.seconds, 4 * 21);
}

TEST(overload_ends_a_point_early_and_cancels_what_waits) {
    for (int64_t workers = 1; workers <= 3; workers += 2) {
        struct rig rig = {.spec = at_rate(50, 10, 30000), .settings.workers = workers};
        rig.spec.max_concurrency = 50;
        run_overloaded(&rig);
        assert_int_equal(rig.point->ending, ENDING_OVERLOADED);
        assert_in_range(rig.now_ns - RIG_START_NS, 7 * NS_PER_S, 15 * NS_PER_S);
        int64_t unsent = (int64_t)(rig.point->requests.count - rig.sent_count);
        assert_true(unsent > 100);
        assert_in_range(count_with(&rig, OUTCOME_CANCELLED) - unsent, 49, 50);
        assert_int_equal(count_with(&rig, OUTCOME_OK) + count_with(&rig, OUTCOME_CANCELLED),
                         rig.point->requests.count);
        assert_int_equal(rig.point->window_end_ns, rig.now_ns);
        assert_non_null(strstr(rig_message(&rig, CHECK_SERVER_OVERLOADED), "lower bounds"));
        assert_at_capacity(&rig);
        rig_fini(&rig);
    }
}

TEST(overload_ends_no_window_before_a_measured_request_has_finished) {
    struct rig rig = {.spec = constant(at_rate(50, 500, 30000))};
    run_overloaded(&rig);
    assert_int_equal(rig.point->ending, ENDING_OVERLOADED);
    assert_in_range(count_with(&rig, OUTCOME_OK), 501, 512);
    rig_fini(&rig);
}

TEST(a_short_overload_is_still_named) {
    struct rig rig = {.spec = constant(lasting(2 * NS_PER_S, at_rate(33, 10, 0)))};
    run_overloaded(&rig);
    assert_int_equal(rig.point->ending, ENDING_COMPLETE);
    assert_true(rig.summary.findings.count == 1 && *rig_message(&rig, CHECK_SERVER_OVERLOADED));
    assert_near(rig.summary.rates.achieved_per_s, 19, 1);
    rig_fini(&rig);
}

TEST(a_saturated_server_is_not_waited_for) {
    struct rig rig = {.spec = constant(lasting(5 * NS_PER_S, at_rate(400, 0, 0)))};
    run_overloaded(&rig);
    assert_int_equal(rig.point->ending, ENDING_OVERLOADED);
    assert_near(ns_to_s(rig.now_ns - RIG_START_NS), 5, 0.01); /* the queue holds 100 s of work */
    assert_at_capacity(&rig);
    rig_fini(&rig);
}

TEST(overload_does_not_end_a_whole_window_or_one_ranks_part) {
    struct rig rigs[] = {{.spec = whole(constant(at_rate(50, 0, 1000)))},
                         {.spec = constant(lasting(20 * NS_PER_S, at_rate(100, 0, 0))),
                          .settings.shard = {.count = 2, .start_ns = RIG_START_NS}}};
    for (struct rig *rig = rigs; rig < rigs + COUNT_OF(rigs); rig++) {
        run_overloaded(rig);
        assert_int_equal(rig->point->ending, ENDING_COMPLETE);
        assert_int_equal(count_in(rig, STAGE_MEASURE), 1000);
        assert_int_equal(count_with(rig, OUTCOME_CANCELLED), 0);
        rig_fini(rig);
    }
}

TEST(the_warm_up_of_conversations_ends_under_overload) {
    for (int32_t i = 0; i < 8; i++) {
        struct rig rig = {.spec = lasting(3 * NS_PER_S, at_rate(40.0 / (1 << i / 2), 0, 0))};
        rig.spec.window = i % 2 ? WINDOW_WHOLE : WINDOW_STEADY;
        rig.spec.max_concurrency = 20;
        rig.spec.turns = 2 << i / 2;
        rig.spec.warmup.request_times = rig.spec.turns;
        run_overloaded(&rig);
        assert_true(rig.summary.overloaded);
        assert_true(count_in(&rig, STAGE_WARMUP) < 1200); /* 15 s */
        assert_true(count_in(&rig, STAGE_MEASURE) > 0);
        rig_fini(&rig);
    }
}

TEST(an_hour_near_capacity_is_no_overload) {
    struct rig rig = {.spec = lasting(3600 * NS_PER_S, at_rate(16, 10, 0)), .costs = rig_costs(4)};
    rig_run(&rig);
    assert_int_equal(rig.point->ending, ENDING_COMPLETE);
    assert_false(rig.summary.overloaded);
    assert_near(output_tokens_per_s(&rig), 16 * 21, 0.02 * 16 * 21);
    rig_fini(&rig);
}

/* Sessions. */

TEST(slots_are_taken_in_the_order_in_which_their_pauses_end) {
    enum { COUNT = 200 };
    struct slots slots = {0};
    struct random random = {1};
    for (uint32_t i = 0; i < COUNT; i++)
        slots_take(&slots, 0)->cue.step = i;
    for (int i = 0; i < COUNT; i++)
        slots_pause(&slots, slots.all[i], 11 + (int64_t)random_below(&random, 50));
    slots_hasten(&slots, NULL, 1);
    assert_int_equal(slots_next_ready_ns(&slots), 1);
    assert_int_equal(slots_take(&slots, 0)->ready_ns, 0); /* none is ready, so it is new */
    int64_t previous = -1;
    for (int i = 0; i < COUNT; i++) {
        int64_t ready_ns = slots_next_ready_ns(&slots);
        const struct slot *slot = slots_take(&slots, ready_ns);
        assert_int_equal(slot->ready_ns, ready_ns);
        assert_true(ready_ns * COUNT + slot->cue.step > previous);
        previous = ready_ns * COUNT + slot->cue.step;
    }
    assert_true(slots.count == COUNT + 1 && slots_next_ready_ns(&slots) == NEVER_NS);
    slots_fini(&slots);
}

/* Each later turn follows the turn before it, on the same replica. Returns the longest pause. */
static int64_t check_conversations(const struct rig *rig) {
    int64_t longest_ns = 0;
    for (const struct request_record *request = rig->sent; request < rig->sent + rig->sent_count;
         request++) {
        assert_in_range(request->turn, 1, rig->spec.turns);
        assert_int_equal(request->session == request->id, request->turn == 1);
        if (request->turn == 1)
            continue;
        const struct request_record *before = request - 1;
        while (before > rig->sent && before->session != request->session)
            before--;
        assert_true(before->session == request->session && before->outcome == OUTCOME_OK);
        assert_int_equal(before->turn + 1, request->turn);
        assert_int_equal(before->replica, request->replica);
        assert_int_equal(request->shared_tokens, before->input_tokens + before->output_tokens);
        assert_true(request->sent_ns - before->done_ns >= rig->spec.think_ns);
        longest_ns = max_i64(longest_ns, request->sent_ns - before->done_ns);
    }
    return longest_ns;
}

TEST(users_start_spread_over_one_think_time_and_then_pause_for_just_that) {
    struct rig rig = {
        .spec = at_concurrency(4, 12, 24), .answer = steady_answer, .settings.replica_count = 3};
    rig.spec.turns = 3;
    rig.spec.think_ns = 2 * NS_PER_S;
    rig_run(&rig);
    assert_int_equal(rig.point->ending, ENDING_COMPLETE);
    for (size_t i = 0; i < rig.sent_count; i++) {
        assert_int_equal(sent_at(&rig, i), (int64_t)(i % 4 * 500 + i / 4 * 2400) * MS);
        assert_int_equal(rig.sent[i].turn, i / 4 % 3 + 1);
        assert_int_equal(rig.sent[i].lag_ns, 0);
    }
    assert_int_equal(check_conversations(&rig), 2 * NS_PER_S);
    assert_near(output_tokens_per_s(&rig), 4 * 21 / 2.4, 1e-9);
    rig_fini(&rig);
}

static void fail_every_seventh(struct rig *rig, struct rig_request *request) {
    (void)rig;
    if (request->number % 7 == 6)
        request->answer.outcome = OUTCOME_HTTP;
}

TEST(an_arrival_begins_a_conversation_and_a_failure_ends_one) {
    struct rig rig = {.spec = at_rate(20, 0, 300),
                      .answer = steady_answer,
                      .script = fail_every_seventh,
                      .settings.replica_count = 2};
    rig.spec.turns = 4;
    rig.spec.think_ns = 300 * MS;
    rig_run(&rig);
    assert_int_equal(check_conversations(&rig), 300 * MS);
    rig_fini(&rig);
}

/* Workers, replicas and ranks. */

static void run_varied(struct rig *rig, struct point_spec spec, int64_t workers, uint64_t seed) {
    *rig = (struct rig){
        .spec = spec, .costs = rig_costs(6), .settings = {.workers = workers, .seed = seed}};
    rig->spec.lengths = (struct lengths){{20, .max = 90}, {4, .max = 12}};
    rig->costs.prefill_ns_per_token = 100 * NS_PER_US;
    rig_run(rig);
}

static bool have_one_schedule(const struct rig *a, const struct rig *b) {
    bool same = a->sent_count == b->sent_count &&
                a->point->window_start_ns == b->point->window_start_ns &&
                a->point->window_end_ns == b->point->window_end_ns;
    for (size_t i = 0; same && i < a->sent_count; i++) {
        const struct request_record *x = &a->sent[i], *y = &b->sent[i];
        same = x->id == y->id && x->stage == y->stage && x->session == y->session &&
               x->start_ns == y->start_ns && x->sent_ns == y->sent_ns && x->done_ns == y->done_ns &&
               x->input_tokens == y->input_tokens && x->output_tokens == y->output_tokens &&
               x->window_tokens == y->window_tokens;
    }
    return same;
}

TEST(the_schedule_depends_on_the_seed_and_not_on_the_workers) {
    struct point_spec capped = whole(at_rate(500, 5, 40)), turns = at_concurrency(5, 15, 30);
    capped.max_concurrency = 3;
    turns.turns = 3;
    const struct point_spec specs[] = {at_concurrency(7, 14, 35),
                                       whole(at_concurrency(7, 14, 30)),
                                       in_batch(7, 2, 3),
                                       at_rate(40, 5, 60),
                                       capped,
                                       turns};
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct rig one, four, reseeded;
        run_varied(&one, specs[i], 1, 1);
        run_varied(&four, specs[i], 4, 1);
        run_varied(&reseeded, specs[i], 1, 2);
        assert_int_equal(one.point->ending, ENDING_COMPLETE);
        assert_true(have_one_schedule(&one, &four));
        assert_false(have_one_schedule(&one, &reseeded));
        rig_fini(&one);
        rig_fini(&four);
        rig_fini(&reseeded);
    }
}

TEST(the_measured_lengths_do_not_depend_on_the_warm_up) {
    struct rig brief, lengthy;
    run_varied(&brief, at_concurrency(3, 2, 20), 1, 1);
    run_varied(&lengthy, at_concurrency(3, 9, 20), 1, 1);
    for (size_t i = 0; i < 20; i++)
        assert_int_equal(brief.sent[2 + i].input_tokens, lengthy.sent[9 + i].input_tokens);
    rig_fini(&brief);
    rig_fini(&lengthy);
}

static void slow_second_replica(struct rig *rig, struct rig_request *request) {
    (void)rig;
    request->answer.ttft_ns = request->dispatch.replica ? 100 * MS : 20 * MS;
}

TEST(replicas_get_equal_streams_or_equal_arrivals) {
    const struct point_spec specs[] = {whole(at_concurrency(4, 0, 120)),
                                       whole(at_rate(40, 0, 120))};
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct rig rig = {
            .spec = specs[i], .script = slow_second_replica, .settings.replica_count = 2};
        rig_run(&rig);
        int64_t slow = 0;
        FOR_EACH_REQUEST (request, rig.point)
            slow += request->replica == 2;
        assert_int_equal(slow, i ? 60 : 20);
        rig_fini(&rig);
    }
}

TEST(a_ranks_streams_stay_on_their_replicas) {
    struct rig rig = {.spec = lasting(NS_PER_S, at_concurrency(2, 0, 0)),
                      .script = slow_second_replica,
                      .settings = {.replica_count = 2, .shard = {1, 2, RIG_START_NS}}};
    rig_run(&rig);
    assert_int_equal(rig.sent_count, 10);
    for (size_t i = 0; i < rig.sent_count; i++)
        assert_int_equal(rig.sent[i].replica, 2);
    rig_fini(&rig);
}

TEST(ranks_divide_one_schedule_and_keep_to_stages_that_are_fixed_ahead) {
    const struct point_spec specs[] = {constant(at_rate(10, 0, 0)), at_concurrency(5, 0, 0)};
    for (size_t i = 0; i < 2 * COUNT_OF(specs); i++) {
        int64_t rank = (int64_t)i % 2;
        struct rig rig = {
            .spec = lasting(4 * NS_PER_S, specs[i / 2]),
            .answer = steady_answer,
            .settings = {.point_index = 6, .shard = {rank, 2, RIG_START_NS + 250 * MS}}};
        rig.spec.warmup.duration_ns = NS_PER_S;
        rig_run(&rig);
        assert_window(rig, 1250 * MS, 5250 * MS);
        int64_t streams = 3 - rank;
        for (size_t n = 0; n < rig.sent_count; n++) {
            int64_t place = 2 * (int64_t)n + rank;
            int64_t at_ms = i < 2 ? 100 * place : (int64_t)n / streams * 400;
            assert_int_equal(sent_at(&rig, n), (250 + at_ms) * MS);
            assert_int_equal(rig.sent[n].stage, STAGE_WARMUP + (at_ms >= 1000) + (at_ms >= 5000));
            assert_int_equal(rig.sent[n].id, 7 * IDS_PER_POINT + place);
        }
        assert_int_equal(count_in(&rig, STAGE_MEASURE), i < 2 ? 20 : 10 * streams);
        rig_fini(&rig);
    }
}

/* Refusals and failures. */

static struct rig_answer refusal(int64_t retry_after_ns) {
    return (struct rig_answer){
        .ttft_ns = MS, .outcome = OUTCOME_REFUSED, .retry_after_ns = retry_after_ns};
}

static void refuse_the_first(struct rig *rig, struct rig_request *request) {
    (void)rig;
    if (!request->number)
        request->answer = refusal(NS_PER_S);
}

TEST(every_stream_of_a_closed_loop_pauses_as_long_as_asked) {
    const struct point_spec specs[] = {whole(at_concurrency(3, 0, 6)), in_batch(3, 0, 2)};
    for (size_t i = 0; i < 2 * COUNT_OF(specs); i++) {
        struct rig rig = {.spec = specs[i / 2],
                          .answer = steady_answer,
                          .script = refuse_the_first,
                          .settings.workers = i % 2 ? 3 : 1};
        rig_run(&rig);
        assert_int_equal(rig.sent_count, 6);
        for (size_t n = 3; n < 6; n++)
            assert_true(sent_at(&rig, n) == 1001 * MS && !rig.sent[n].lag_ns);
        assert_int_equal(rig.point->paused_ns, NS_PER_S);
        rig_fini(&rig);
    }
}

TEST(a_refusal_in_the_warm_up_is_no_pause_of_the_window) {
    struct rig rig = {
        .spec = at_concurrency(1, 2, 2), .answer = steady_answer, .script = refuse_the_first};
    rig_run(&rig);
    assert_int_equal(sent_at(&rig, 1), 1001 * MS);
    assert_int_equal(rig.point->paused_ns, 0);
    rig_fini(&rig);
}

TEST(an_instant_refusal_does_not_shorten_the_warm_up) {
    struct rig rig = {
        .spec = constant(at_rate(10, 6, 5)), .answer = steady_answer, .script = refuse_the_first};
    rig.spec.warmup.request_times = 2;
    rig_run(&rig);
    assert_int_equal(count_in(&rig, STAGE_WARMUP), 8);
    rig_fini(&rig);
}

TEST(at_a_rate_arrivals_keep_their_times) {
    struct rig rig = {.spec = whole(constant(at_rate(20, 0, 6))),
                      .answer = steady_answer,
                      .script = refuse_the_first};
    rig_run(&rig);
    for (size_t i = 0; i < 6; i++)
        assert_int_equal(sent_at(&rig, i), (int64_t)i * 50 * MS);
    assert_int_equal(rig.point->paused_ns, 0);
    rig_fini(&rig);
}

static void refuse_all_but_the_eighth(struct rig *rig, struct rig_request *request) {
    (void)rig;
    if (request->number != 7)
        request->answer = refusal(-1);
}

TEST(with_no_retry_after_the_pause_doubles_until_a_success) {
    static const int64_t pauses_ms[] = {100, 200, 400, 800, 1600, 2000, 2000, 0, 100};
    struct rig rig = {.spec = whole(at_concurrency(1, 0, 10)),
                      .answer = steady_answer,
                      .script = refuse_all_but_the_eighth};
    rig_run(&rig);
    for (size_t i = 0; i < COUNT_OF(pauses_ms); i++)
        assert_int_equal(rig.sent[i + 1].sent_ns - rig.sent[i].done_ns, pauses_ms[i] * MS);
    rig_fini(&rig);
}

static void serve_every_fourth(struct rig *rig, struct rig_request *request) {
    (void)rig;
    if (request->number % 4 == 0)
        request->answer = (struct rig_answer){.ttft_ns = MS};
}

static void serve_the_first_hundred(struct rig *rig, struct rig_request *request) {
    (void)rig;
    if (request->number < 100)
        request->answer = (struct rig_answer){.ttft_ns = MS};
}

TEST(refusals_end_a_point_unless_they_are_allowed) {
    const struct {
        struct point_spec spec;
        void (*script)(struct rig *, struct rig_request *);
        double allowed;
        int64_t retry_after_ns, refused;
        enum ending ending;
    } cases[] = {
        {at_concurrency(1, 0, 400), serve_every_fourth, 0, MS, 10, ENDING_REFUSED},
        {in_batch(2, 0, 200), serve_every_fourth, 0, MS, 10, ENDING_REFUSED},
        {constant(at_rate(100, 0, 400)), serve_every_fourth, 0, -1, 10, ENDING_REFUSED},
        {at_concurrency(1, 0, 400), serve_every_fourth, 0.9, MS, 300, ENDING_COMPLETE},
        /* Not yet half of all requests, but 30 and two per stream in a row. */
        {at_concurrency(1, 0, 400), serve_the_first_hundred, 0.9, MS, 32, ENDING_REFUSED},
        {at_concurrency(1, 0, 400), serve_the_first_hundred, 1, MS, 300, ENDING_COMPLETE},
        /* A quota. */
        {at_concurrency(1, 0, 400), serve_every_fourth, 1, 66 * NS_PER_S, 1, ENDING_REFUSED},
        /* All had been sent, and the tenth refusal was the last to finish. */
        {whole(at_concurrency(11, 0, 10)), NULL, 0, MS, 10, ENDING_COMPLETE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig rig = {.spec = cases[i].spec,
                          .answer = refusal(cases[i].retry_after_ns),
                          .script = cases[i].script,
                          .rules.max_error_rate = cases[i].allowed};
        rig_run(&rig);
        assert_int_equal(rig.point->ending, cases[i].ending);
        assert_int_equal(count_with(&rig, OUTCOME_REFUSED), cases[i].refused);
        rig_fini(&rig);
    }
}

TEST(a_server_that_fails_everything_at_once_is_not_hammered) {
    struct rig rig = {.spec = whole(at_concurrency(1, 0, 20)),
                      .answer = {.ttft_ns = MS, .outcome = OUTCOME_RESET}};
    rig_run(&rig);
    for (size_t i = 1; i < 20; i++)
        assert_int_equal(rig.sent[i].sent_ns - rig.sent[i - 1].done_ns, i < 12 ? 0 : 25 * MS);
    rig_fini(&rig);
}

TEST(a_point_ends_when_nobody_is_there_or_there_are_no_sockets) {
    for (int i = 0; i < 2; i++) {
        struct rig rig = {
            .spec = at_concurrency(1, 0, 1000),
            .answer = {.ttft_ns = MS, .outcome = i ? OUTCOME_CLIENT : OUTCOME_CONNECT}};
        rig_run(&rig);
        assert_int_equal(rig.point->ending, i ? ENDING_OUT_OF_SOCKETS : ENDING_SERVER_LOST);
        assert_int_equal(rig.sent_count, 64);
        rig_fini(&rig);
    }
}

TEST(a_stop_shuts_the_window_even_if_it_was_fixed_ahead) {
    for (int64_t start_ns = 0; start_ns <= RIG_START_NS; start_ns += RIG_START_NS) {
        struct rig rig = {.spec = lasting(60 * NS_PER_S, at_concurrency(2, 0, 0)),
                          .answer = steady_answer,
                          .settings.shard.start_ns = start_ns,
                          .stop_ns = RIG_START_NS + 900 * MS};
        rig_run(&rig);
        assert_window(rig, 0, 900 * MS);
        assert_true(count_with(&rig, OUTCOME_OK) == 4 && count_with(&rig, OUTCOME_RESET) == 2);
        rig_fini(&rig);
    }
}

/* Replies that end long after their last token. */

static const struct rig_answer late_answer = {
    .ttft_ns = 200 * MS, .gap_ns = 10 * MS, .tail_ns = 150 * MS};

static int64_t count_overlapped(const struct rig *rig) {
    int64_t count = 0;
    FOR_EACH_REQUEST (request, rig->point)
        count += request->overlapped;
    return count;
}

TEST(a_stream_sends_again_at_the_finish_reason_if_tails_are_long) {
    for (int is_probed = 0; is_probed < 2; is_probed++) {
        struct rig rig = {.spec = at_concurrency(2, 4, 10),
                          .answer = late_answer,
                          .probe_tail_ns = is_probed ? 150 * MS : 0};
        rig_run(&rig);
        /* Without a probe's tail, the first replies have to show it. */
        assert_int_equal(sent_at(&rig, 2), is_probed ? 400 * MS : 550 * MS);
        for (size_t i = 4; i < rig.sent_count; i++)
            assert_true(rig.sent[i].sent_ns == rig.sent[i - 2].last_ns && !rig.sent[i].lag_ns);
        assert_window(rig, rig.sent[3].done_ns - RIG_START_NS, rig.sent[13].done_ns - RIG_START_NS);
        assert_near(output_tokens_per_s(&rig), 2 * 21 / 0.4, 1e-9);
        rig_fini(&rig);
    }
}

TEST(only_single_requests_in_a_steady_window_overlap_and_only_for_a_long_tail) {
    struct point_spec steady = at_concurrency(2, 4, 10), turns = steady, thinking = steady;
    turns.turns = 2;
    thinking.think_ns = MS;
    const struct point_spec specs[] = {steady,   whole(steady),     turns,
                                       thinking, in_batch(2, 2, 5), at_rate(5, 4, 10)};
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct rig rig = {.spec = specs[i], .answer = late_answer};
        rig.answer.tail_ns = i ? 150 * MS : 5 * MS;
        rig_run(&rig);
        assert_int_equal(count_overlapped(&rig), 0);
        rig_fini(&rig);
    }
}

TEST(a_tail_under_a_hundredth_of_the_latency_is_waited_for) {
    struct rig rig = {.spec = at_concurrency(2, 4, 10), .answer = late_answer};
    rig.answer.ttft_ns = 15 * NS_PER_S;
    rig_run(&rig);
    assert_int_equal(count_overlapped(&rig), 0);
    rig_fini(&rig);
}

static void refuse_while_busy(struct rig *rig, struct rig_request *request) {
    if (rig->in_flight_count)
        request->answer = refusal(-1);
}

static void queue_while_busy(struct rig *rig, struct rig_request *request) {
    if (rig->in_flight_count)
        request->answer.ttft_ns += late_answer.tail_ns;
}

TEST(streams_stop_overlapping_where_a_gateway_holds_the_slot_until_the_end) {
    for (int queues = 0; queues < 2; queues++) {
        struct rig rig = {.spec = at_concurrency(1, 4, 10),
                          .answer = late_answer,
                          .probe_tail_ns = 150 * MS,
                          .script = queues ? queue_while_busy : refuse_while_busy};
        rig_run(&rig);
        assert_int_equal(count_overlapped(&rig), queues ? 2 : 1);
        assert_int_equal(count_with(&rig, OUTCOME_REFUSED), !queues);
        assert_near(output_tokens_per_s(&rig), 21 / 0.55, 1e-9);
        rig_fini(&rig);
    }
}

/* Progress. */

static void check_time_left(struct rig *rig, struct rig_request *request) {
    int64_t left_ns = scheduler_stage_left_ns(&rig->scheduler, rig->now_ns);
    if (!request->number)
        assert_int_equal(left_ns, -1);
    if (request->number == 9) /* 30 more, at one per 100 ms */
        assert_int_equal(left_ns, 3 * NS_PER_S);
}

TEST(the_time_left_is_guessed_from_the_pace) {
    const struct point_spec specs[] = {at_concurrency(4, 0, 40), constant(at_rate(10, 0, 40))};
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct rig rig = {.spec = specs[i], .answer = steady_answer, .script = check_time_left};
        rig_run(&rig);
        assert_true(rig.sent_count >= 40);
        rig_fini(&rig);
    }
}

RUN_TESTS(CASE(the_window_holds_whole_laps_and_the_load_stays_on_around_it),
          CASE(a_stage_lasts_until_its_time_its_count_and_its_step_are_reached),
          CASE(staggered_streams_open_the_window_only_after_a_whole_lap),
          CASE(throughput_is_exact_whatever_the_phases_of_the_streams),
          CASE(whole_replies_keep_the_load_on_until_those_in_the_window_have_ended),
          CASE(throughput_does_not_depend_on_the_edges_or_on_a_queue),
          CASE(more_streams_than_slots_still_gives_whole_cycles),
          CASE(the_opening_burst_stays_out_of_a_steady_window),
          CASE(a_whole_window_drains_first_and_sends_nothing_extra),
          CASE(a_batch_goes_in_lock_step),
          CASE(a_round_counts_the_gaps_in_which_all_of_it_was_decoding),
          CASE(one_prompt_interferes_with_each_round_once_it_is_decoding),
          CASE(a_cold_first_round_is_drift), CASE(a_constant_rate_does_not_slip_in_an_hour),
          CASE(waiting_behind_the_cap_counts_as_latency_and_not_as_our_lag),
          CASE(an_exact_rate_is_offered_wherever_the_window_begins),
          CASE(a_whole_window_at_an_exact_rate_spans_as_long_as_vllms),
          CASE(arrivals_stop_one_latency_after_the_window_however_slow_its_last_request),
          CASE(a_trace_is_replayed_at_its_times_and_speed),
          CASE(spare_connections_cover_the_arrivals_while_others_open),
          CASE(overload_ends_a_point_early_and_cancels_what_waits),
          CASE(overload_ends_no_window_before_a_measured_request_has_finished),
          CASE(a_short_overload_is_still_named), CASE(a_saturated_server_is_not_waited_for),
          CASE(overload_does_not_end_a_whole_window_or_one_ranks_part),
          CASE(the_warm_up_of_conversations_ends_under_overload),
          CASE(an_hour_near_capacity_is_no_overload),
          CASE(slots_are_taken_in_the_order_in_which_their_pauses_end),
          CASE(users_start_spread_over_one_think_time_and_then_pause_for_just_that),
          CASE(an_arrival_begins_a_conversation_and_a_failure_ends_one),
          CASE(the_schedule_depends_on_the_seed_and_not_on_the_workers),
          CASE(the_measured_lengths_do_not_depend_on_the_warm_up),
          CASE(replicas_get_equal_streams_or_equal_arrivals),
          CASE(a_ranks_streams_stay_on_their_replicas),
          CASE(ranks_divide_one_schedule_and_keep_to_stages_that_are_fixed_ahead),
          CASE(every_stream_of_a_closed_loop_pauses_as_long_as_asked),
          CASE(a_refusal_in_the_warm_up_is_no_pause_of_the_window),
          CASE(an_instant_refusal_does_not_shorten_the_warm_up),
          CASE(at_a_rate_arrivals_keep_their_times),
          CASE(with_no_retry_after_the_pause_doubles_until_a_success),
          CASE(refusals_end_a_point_unless_they_are_allowed),
          CASE(a_server_that_fails_everything_at_once_is_not_hammered),
          CASE(a_point_ends_when_nobody_is_there_or_there_are_no_sockets),
          CASE(a_stop_shuts_the_window_even_if_it_was_fixed_ahead),
          CASE(a_stream_sends_again_at_the_finish_reason_if_tails_are_long),
          CASE(only_single_requests_in_a_steady_window_overlap_and_only_for_a_long_tail),
          CASE(a_tail_under_a_hundredth_of_the_latency_is_waited_for),
          CASE(streams_stop_overlapping_where_a_gateway_holds_the_slot_until_the_end),
          CASE(the_time_left_is_guessed_from_the_pace))
