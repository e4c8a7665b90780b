#include "plan/values.h"

#include "rig.h"

/* The engine has 4 slots, and a request takes 10 steps of 10 ms. */
static const double capacity_per_s = 40;

static struct rate_plan plan_of(const char *text) {
    struct rate_plan plan;
    struct error err;
    assert_true(value_parse(&rate_plan_type, text, &plan, &err));
    return plan;
}

static struct rig rig_for(const char *text, double shape) {
    struct rig rig = {.spec = {.kind = LOAD_RATE_PLAN,
                               .rate_plan = plan_of(text),
                               .arrival_shape = shape,
                               .lengths = rig_lengths(32, 10)},
                      .costs = rig_costs(4)};
    rig.spec.load = rate_plan_mean_per_s(&rig.spec.rate_plan);
    rig.spec.measure.duration_ns = rate_plan_duration_ns(&rig.spec.rate_plan);
    rig.spec.warmup.request_times = rig.spec.rate_plan.segments->from_per_s > 0 ? 2 : 0;
    return rig;
}

static double figure_in(const struct rig *rig, size_t segment, enum figure figure) {
    assert_true(segment < rig->summary.segment_count);
    return summary_figure(&rig->summary.segments[segment], figure);
}

static const struct recovery *recovery_of(const struct rig *rig, size_t segment) {
    assert_true(segment < rig->summary.segment_count);
    return &rig->summary.segments[segment].recovery;
}

TEST(a_plan_is_read_back_as_it_is_printed) {
    struct random random = {1};
    for (int round = 0; round < 500; round++) {
        struct rate_plan plan = {1 + random_below(&random, MOST_SEGMENTS), {{1, 1, NS_PER_S}}};
        for (size_t i = 1; i < plan.count; i++)
            plan.segments[i] = (struct rate_segment){
                random_below(&random, 3) * random_below(&random, 1000) / 8.0,
                random_below(&random, 3) * 2.5, (1 + random_below(&random, 100000)) * NS_PER_MS};
        struct buf text = {0};
        rate_plan_add_text(&plan, &text);
        struct rate_plan again = plan_of(buf_text(&text));
        assert_int_equal(again.count, plan.count);
        assert_memory_equal(again.segments, plan.segments, plan.count * sizeof *plan.segments);
        buf_fini(&text);
    }
    assert_int_equal(plan_of(" 5 - 20 : 2m , 1e-1:30").segments[1].duration_ns, 30 * NS_PER_S);
}

TEST(a_bad_plan_is_refused_with_its_fault) {
    static const char *const cases[][2] = {
        {"", "segment 1"},           {"5", "segment 1"},         {"5:1s,", "segment 2"},
        {"5:1s,-5:1s", "segment 2"}, {"5-:1s", "segment 1"},     {"5-6-7:1s", "segment 1"},
        {"5:1x", "segment 1"},       {"5:0s", "1ms or more"},    {"2e6:1s", "at most"},
        {"0:10s", "send nothing"},   {"0.1:1s", "send nothing"}, {"1e6:1h", "1e9 arrivals"},
        {"1:1e99h", "under a year"}, {"nan:1s", "segment 1"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        assert_false(value_parse(&rate_plan_type, cases[i][0], &(struct rate_plan){0}, &err));
        assert_non_null(strstr(err.message, cases[i][1]));
    }
}

TEST(each_segment_offers_just_its_rate_whatever_the_shape_workers_and_replicas) {
    static const double shapes[] = {INFINITY, 1, 0.2};
    static const int64_t due[] = {50, 125, 0, 40, 60, 0};
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct rig rig = rig_for("5:10s,5-20:10s,0:5s,20-0:4s,30:2s,0:3s", shapes[seed % 3]);
        rig.settings = (struct scheduler_settings){
            .seed = seed, .workers = 1 + (int64_t)seed % 4, .replica_count = 1 + seed % 2};
        rig.spec.window = seed < 6 ? WINDOW_STEADY : WINDOW_WHOLE;
        rig_run(&rig);
        assert_int_equal(rig.point->ending, ENDING_COMPLETE);
        assert_int_equal(rig.summary.segment_count, COUNT_OF(due));
        double tokens = 0;
        for (size_t i = 0; i < COUNT_OF(due); i++) {
            const struct group *segment = &rig.summary.segments[i].whole;
            assert_int_equal(segment->measured.ok, due[i]);
            assert_int_equal(segment->figures[FIGURE_ITL].count, 9 * due[i]);
            tokens += segment->work.output_tokens;
        }
        assert_near(rig.summary.whole.work.seconds, 34, 1e-9);
        assert_near(tokens, rig.summary.whole.work.output_tokens, 1e-6);
        for (size_t i = 0; i < rig.sent_count; i++)
            assert_int_equal(rig.sent[i].sent_ns, rig.sent[i].start_ns);
        assert_int_equal(rig.summary.findings.count, 0);
        rig_fini(&rig);
    }
}

/* By half of its time, a ramp from 0 has had a quarter of its arrivals. */
TEST(a_ramp_is_a_straight_line_and_keeps_the_shape_of_its_gaps) {
    struct rate_plan plan = plan_of("0-200:100s,100:100s");
    static const double shapes[] = {INFINITY, 1, 4};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct plan_walk walk = plan_walk_of(&plan, shapes[i], 7);
        double early = 0, gaps = 0, squares = 0;
        for (int64_t at_ns, before_ns = 0; (at_ns = plan_walk_next_ns(&walk)) >= 0;
             before_ns = at_ns) {
            assert_true(at_ns >= before_ns);
            early += at_ns < 50 * NS_PER_S;
            gaps += before_ns >= 100 * NS_PER_S;
            squares +=
                before_ns >= 100 * NS_PER_S ? pow(100 * ns_to_s(at_ns - before_ns) - 1, 2) : 0;
        }
        assert_near(early, 2500, isinf(shapes[i]) ? 0 : 100);
        assert_near(squares / gaps, 1 / shapes[i], 0.08 / shapes[i] + 1e-9);
    }
}

/* A burst leaves (burst - capacity) x its time, which drains at capacity - the later rate. */
TEST(recovery_is_the_drain_time_of_the_queue) {
    static const struct {
        const char *plan;
        double burst_per_s, burst_s, after_per_s;
    } cases[] = {{"10:20s,100:5s,10:30s", 100, 5, 10},
                 {"20:20s,60:10s,20:30s", 60, 10, 20},
                 {"30:20s,200:2s,30:60s", 200, 2, 30},
                 {"10:20s,100:5s,0:30s", 100, 5, 0},
                 {"5:20s,100:5s,15:30s", 100, 5, 15}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        double drain_s = (cases[i].burst_per_s - capacity_per_s) * cases[i].burst_s /
                         (capacity_per_s - cases[i].after_per_s);
        struct rig rig = rig_for(cases[i].plan, INFINITY);
        rig_run(&rig);
        assert_int_equal(recovery_of(&rig, 1)->verdict, RECOVERY_TIMED);
        assert_near(recovery_of(&rig, 1)->time_s, drain_s, 0.25);
        assert_int_equal(recovery_of(&rig, 0)->verdict, RECOVERY_NO_BURST);
        assert_true(rig.summary.segments[1].overloaded && !rig.summary.segments[2].overloaded);
        assert_near((double)rig.summary.segments[1].waiting_at_end,
                    (cases[i].burst_per_s - capacity_per_s) * cases[i].burst_s, 5);
        /* Tokens count when they arrive, and latencies when their requests were due. */
        assert_near(figure_in(&rig, 1, FIGURE_OUTPUT_TOKENS_PER_S), 10 * capacity_per_s, 8);
        assert_near(figure_in(&rig, 1, FIGURE_TTFT),
                    1e3 * (cases[i].burst_per_s / capacity_per_s - 1) * cases[i].burst_s / 2, 80);
        assert_int_equal(rig.point->ending, ENDING_COMPLETE);
        assert_int_equal(rig.summary.findings.count, 0);
        rig_fini(&rig);
    }
}

TEST(random_arrivals_neither_hide_a_recovery_nor_make_one_up) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct rig rig = rig_for("10:20s,100:5s,10:30s,100:5s,10:30s", 1),
                   mild = rig_for("10:20s,15:10s,10:20s", 1);
        rig.settings.seed = mild.settings.seed = seed;
        rig_run(&rig);
        rig_run(&mild);
        assert_near(recovery_time_s(recovery_of(&rig, 1)), 10, 1.5);
        assert_near(recovery_time_s(recovery_of(&rig, 3)), 10, 1.5);
        assert_int_equal(recovery_of(&rig, 3)->reference, 1);
        assert_int_equal(recovery_of(&mild, 1)->verdict, RECOVERY_UNDISTURBED);
        assert_int_equal(rig.summary.findings.count + mild.summary.findings.count, 0);
        rig_fini(&rig);
        rig_fini(&mild);
    }
}

/* After a burst, a segment gives more than it offers. */
TEST(a_segments_intervals_hold_the_mean_of_many_runs) {
    enum { RUNS = 60, SEGMENTS = 3 };
    struct interval intervals[RUNS][SEGMENTS];
    double means[SEGMENTS] = {0};
    for (size_t run = 0; run < RUNS; run++) {
        struct rig rig = rig_for("10:20s,80:5s,10:30s", 1);
        rig.spec.lengths.output = (struct range){.min = 5, .max = 15};
        rig.settings.seed = run;
        rig_run(&rig);
        for (size_t i = 0; i < SEGMENTS; i++) {
            means[i] += figure_in(&rig, i, FIGURE_OUTPUT_TOKENS_PER_S) / RUNS;
            intervals[run][i] =
                summary_interval(&rig.summary.segments[i], FIGURE_OUTPUT_TOKENS_PER_S, STAT_MEAN);
        }
        rig_fini(&rig);
    }
    for (size_t i = 0; i < SEGMENTS; i++) {
        int held = 0;
        for (size_t run = 0; run < RUNS; run++)
            held += intervals[run][i].low <= means[i] && means[i] <= intervals[run][i].high;
        assert_true(held >= RUNS * 9 / 10);
    }
}

TEST(a_recovery_that_is_not_known_has_its_reason) {
    static const struct {
        const char *plan;
        size_t burst;
        enum recovery_verdict verdict;
        bool leaves_backlog;
    } cases[] = {{"10:20s,30:5s,10:10s", 1, RECOVERY_UNDISTURBED, false},
                 {"10:20s,30:5s,0:10s", 1, RECOVERY_UNDISTURBED, false},
                 {"100:2s,10:30s", 0, RECOVERY_NO_REFERENCE, false},
                 {"10:20s,100:5s,10:5s", 1, RECOVERY_NEVER, true},
                 {"10:20s,100:5s,0:5s", 1, RECOVERY_NEVER, true},
                 {"10:20s,100:5s,10:5s,100:1s,10:30s", 1, RECOVERY_OVERTAKEN, false},
                 {"10:20s,100:5s,40:30s", 1, RECOVERY_HEAVIER, true},
                 {"10:20s,100:5s,0.1:20s", 1, RECOVERY_UNSEEN, false},
                 {"10:20s,50:30s", 0, RECOVERY_NO_BURST, true},
                 {"50:30s", 0, RECOVERY_NO_BURST, true},
                 {"0-80:30s", 0, RECOVERY_NO_BURST, true}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig rig = rig_for(cases[i].plan, INFINITY);
        rig_run(&rig);
        if (recovery_of(&rig, cases[i].burst)->verdict != cases[i].verdict ||
            !*rig_message(&rig, CHECK_BACKLOG_REMAINED) == cases[i].leaves_backlog)
            fail_msg("%s: %d, \"%s\"", cases[i].plan, recovery_of(&rig, cases[i].burst)->verdict,
                     rig_message(&rig, CHECK_BACKLOG_REMAINED));
        assert_true(isnan(recovery_time_s(recovery_of(&rig, cases[i].burst))));
        assert_int_equal(rig.summary.findings.count, cases[i].leaves_backlog);
        assert_int_equal(rig.point->ending, ENDING_COMPLETE);
        rig_fini(&rig);
    }
}

TEST(a_backlog_of_hours_is_not_waited_for) {
    struct rig rig = rig_for("10:5s,2000:10s", INFINITY);
    rig.spec.max_concurrency = 16;
    rig_run(&rig);
    assert_int_equal(rig.point->ending, ENDING_OVERLOADED);
    assert_near(ns_to_s(rig.point->end_ns - rig.point->window_end_ns), 60, 1);
    assert_int_equal(rig.summary.segments[0].ending, ENDING_COMPLETE);
    assert_int_equal(rig.summary.segments[1].ending, ENDING_OVERLOADED);
    assert_int_equal(rig.summary.segments[1].whole.measured.sent, 20000);
    assert_non_null(strstr(rig_message(&rig, CHECK_BACKLOG_REMAINED), "lower bounds"));
    rig_fini(&rig);
}

static void shed_load(struct rig *rig, struct rig_request *request) {
    if (rig->in_flight_count >= 4)
        request->answer =
            (struct rig_answer){NS_PER_MS, .outcome = OUTCOME_REFUSED, .retry_after_ns = -1};
}

TEST(a_server_that_sheds_a_burst_is_measured_to_the_end) {
    struct rig rig = rig_for("10:5s,1000:10s,10:10s", INFINITY);
    rig.script = shed_load;
    rig_run(&rig);
    assert_int_equal(rig.point->ending, ENDING_COMPLETE);
    assert_true(figure_in(&rig, 1, FIGURE_FAILED) > 9000);
    assert_int_equal(rig.summary.segments[0].failures[OUTCOME_REFUSED].count, 0);
    assert_near(recovery_time_s(recovery_of(&rig, 1)), 0, 0.2);
    rig_fini(&rig);
}

/* The one request is due at 0.5 s, and gets 500 tokens per second. */
static void stream_steadily(struct rig *rig, struct rig_request *request) {
    (void)rig;
    request->answer = (struct rig_answer){NS_PER_MS, 2 * NS_PER_MS, .outcome = OUTCOME_OK};
}

TEST(a_long_reply_counts_in_each_segment_that_its_tokens_reach) {
    struct rig rig = rig_for("1:1s,0:1s,0:2s", INFINITY);
    rig.spec.warmup.request_times = 0;
    rig.spec.lengths = rig_lengths(32, 1000);
    rig.script = stream_steadily;
    rig_run(&rig);
    assert_near(figure_in(&rig, 0, FIGURE_OUTPUT_TOKENS_PER_S), 250, 1e-6);
    assert_near(figure_in(&rig, 1, FIGURE_OUTPUT_TOKENS_PER_S), 500, 1e-6);
    assert_near(figure_in(&rig, 2, FIGURE_OUTPUT_TOKENS_PER_S), 125, 1e-6);
    assert_true(isnan(figure_in(&rig, 1, FIGURE_TTFT)));
    rig_fini(&rig);
}

TEST(a_plan_starts_sessions) {
    for (int round = 0; round < 4; round++) {
        struct rig rig = rig_for("2:20s,40:3s,0:10s,2:30s", round % 2 ? 1 : INFINITY);
        rig.spec.turns = 3;
        rig.spec.think_ns = NS_PER_S / 2;
        rig.spec.window = round < 2 ? WINDOW_STEADY : WINDOW_WHOLE;
        rig.settings.workers = 1 + round;
        rig_run(&rig);
        static const double started[] = {40, 120, 0, 60};
        for (size_t i = 0; i < COUNT_OF(started); i++)
            assert_near(figure_in(&rig, i, FIGURE_SESSIONS_STARTED), started[i], 0);
        assert_true(figure_in(&rig, 2, FIGURE_OK) > 100);
        /* 360 requests take 9 s, of which 3 s were the burst's. */
        assert_near(recovery_time_s(recovery_of(&rig, 1)), 6, 1);
        assert_int_equal(rig.point->ending, ENDING_COMPLETE);
        assert_int_equal(rig.summary.findings.count, 0);
        rig_fini(&rig);
    }
}

TEST(a_plan_that_is_cut_has_the_segments_that_it_reached) {
    for (int by_budget = 0; by_budget < 2; by_budget++) {
        struct rig rig = rig_for("10:10s,20:10s,10:10s", INFINITY);
        rig.is_interrupted = true;
        rig.stop_ns = by_budget ? 0 : RIG_START_NS + 15 * NS_PER_S;
        rig.spec.time_limit_ns = by_budget ? 15 * NS_PER_S : 0;
        rig_run(&rig);
        assert_int_equal(rig.summary.segment_count, 2);
        const struct summary *whole = rig.summary.segments, *cut = whole + 1;
        assert_true(whole->ending == ENDING_COMPLETE && !whole->cap);
        assert_true(by_budget ? cut->cap == CAP_BUDGET : cut->ending == ENDING_INTERRUPTED);
        assert_near(figure_in(&rig, 1, FIGURE_OUTPUT_TOKENS_PER_S), 200, 4);
        assert_int_equal(cut->recovery.verdict, RECOVERY_UNSEEN);
        assert_string_equal(rig_message(&rig, CHECK_BACKLOG_REMAINED), "");
        rig_fini(&rig);
    }
}

/* The first class is slow from 10 s to 18 s, and yet quicker than the second always is. */
static void slow_the_quick_class(struct rig *rig, struct rig_request *request) {
    double at_s = 0;
    for (size_t i = 0; i < rig->sent_count && at_s == 0; i++)
        if (rig->sent[i].stage == STAGE_MEASURE)
            at_s = ns_to_s(rig->now_ns - rig->sent[i].start_ns);
    int64_t ttft_ms = request->dispatch.record.request_class ? 2000
                      : at_s > 10 && at_s < 18               ? 900
                                                             : 50;
    request->answer = (struct rig_answer){ttft_ms * NS_PER_MS, .gap_ns = 10 * NS_PER_MS};
}

TEST(a_slow_class_does_not_hide_the_recovery_of_a_quick_one) {
    struct rig rig = rig_for("10:10s,40:5s,10:20s", INFINITY);
    struct class_spec classes[] = {
        {.name = "a", .share = 0.5, .turns = 1, .lengths = rig.spec.lengths},
        {.name = "b", .share = 0.5, .turns = 1, .lengths = rig.spec.lengths}};
    point_spec_set_classes(&rig.spec, classes, 2);
    rig.script = slow_the_quick_class;
    rig_run(&rig);
    assert_int_equal(recovery_of(&rig, 1)->verdict, RECOVERY_TIMED);
    assert_near(recovery_of(&rig, 1)->time_s, 3, 0.5);
    assert_false(rig.summary.segments[0].overloaded);
    rig_fini(&rig);
}

TEST(a_segment_offers_the_sessions_that_begin_in_it) {
    struct rig rig = rig_for("1:10s,5:4s,0:10s", INFINITY);
    rig.spec.turns = 4;
    rig.spec.think_ns = 3 * NS_PER_S;
    rig_run(&rig);
    static const double offered_per_s[] = {1, 5, 0};
    for (size_t i = 0; i < COUNT_OF(offered_per_s); i++)
        assert_near(rig.summary.segments[i].rates.offered_per_s, offered_per_s[i], 0.11);
    rig_fini(&rig);
}

RUN_TESTS(CASE(a_slow_class_does_not_hide_the_recovery_of_a_quick_one),
          CASE(a_segment_offers_the_sessions_that_begin_in_it),
          CASE(a_plan_is_read_back_as_it_is_printed), CASE(a_bad_plan_is_refused_with_its_fault),
          CASE(each_segment_offers_just_its_rate_whatever_the_shape_workers_and_replicas),
          CASE(a_ramp_is_a_straight_line_and_keeps_the_shape_of_its_gaps),
          CASE(recovery_is_the_drain_time_of_the_queue),
          CASE(random_arrivals_neither_hide_a_recovery_nor_make_one_up),
          CASE(a_segments_intervals_hold_the_mean_of_many_runs),
          CASE(a_recovery_that_is_not_known_has_its_reason),
          CASE(a_backlog_of_hours_is_not_waited_for),
          CASE(a_server_that_sheds_a_burst_is_measured_to_the_end),
          CASE(a_long_reply_counts_in_each_segment_that_its_tokens_reach),
          CASE(a_plan_starts_sessions), CASE(a_plan_that_is_cut_has_the_segments_that_it_reached))
