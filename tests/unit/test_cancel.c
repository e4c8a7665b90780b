#include "load/hang_up.h"

#include "rig.h"

static struct rig rig_cancelling(double share, enum load_kind kind) {
    struct rig rig = {.spec = {.kind = kind,
                               .load = 8,
                               .arrival_shape = INFINITY,
                               .cancel_share = share,
                               .lengths = rig_lengths(32, 50),
                               .warmup.requests = 16,
                               .measure.requests = 400},
                      .costs = rig_costs(16)};
    return rig;
}

TEST(the_share_is_spread_evenly_and_follows_the_seed) {
    static const double shares[] = {0.01, 0.1, 1.0 / 3, 0.5, 0.9};
    struct request_record request = {.asked_output_tokens = 100};
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        double chosen = 0, odd = 0, differences = 0;
        for (int64_t place = 0; place < 20000; place++) {
            int32_t tokens = hang_up_tokens(shares[i], 1, place, &request);
            assert_true(!tokens || (tokens >= 10 && tokens <= 90));
            assert_int_equal(tokens, hang_up_tokens(shares[i], 1, place, &request));
            differences += !tokens != !hang_up_tokens(shares[i], 2, place, &request);
            chosen += tokens > 0;
            odd += tokens && place % 2;
            assert_near(chosen, shares[i] * (double)(place + 1), 1.01);
        }
        assert_near(odd / chosen, 0.5, 0.1);
        assert_true(differences > 0);
    }
}

TEST(the_other_requests_figures_stay_as_they_were) {
    const double two_steps_ms = 20; /* streams that fall out of step wait for each other */
    for (int is_open = 0; is_open < 2; is_open++) {
        enum load_kind kind = is_open ? LOAD_RATE : LOAD_CONCURRENCY;
        struct rig plain = rig_cancelling(0, kind), rig = rig_cancelling(0.25, kind);
        rig.rules.slo.limits_ns[0] = NS_PER_S;
        rig_run(&plain);
        rig_run(&rig);
        const struct summary *summary = &rig.summary;
        assert_int_equal(summary->whole.measured.abandoned, 100);
        assert_int_equal(summary->whole.measured.ok, 300);
        assert_int_equal(summary->whole.measured.failed, 0);
        assert_int_equal(summary->findings.count, 0);
        assert_near(summary->goodput.attainment, 1, 0);
        assert_true(summary->attainment_interval.low > 0.95);
        assert_int_equal(goodput_verdict(&summary->goodput, 0.95), SLO_MET);
        static const enum figure figures[] = {FIGURE_TPOT, FIGURE_ITL, FIGURE_E2E,
                                              FIGURE_OUTPUT_TOKENS};
        for (size_t i = 0; i < COUNT_OF(figures); i++) {
            double usual = summary_figure(&plain.summary, figures[i]);
            assert_near(summary_figure(summary, figures[i]), usual,
                        figures[i] == FIGURE_E2E ? two_steps_ms : usual / 100);
        }
        /* A closed loop keeps the server as busy. At a rate, a quarter gets about half its tokens.
         */
        double speed = summary_figure(summary, FIGURE_OUTPUT_TOKENS_PER_S);
        assert_near(speed, is_open ? 400 * 0.875 : 800, is_open ? 10 : 25);
        struct interval interval = summary_interval(summary, FIGURE_OUTPUT_TOKENS_PER_S, STAT_MEAN);
        assert_true(interval_relative_margin(interval, speed) < 0.06);
        if (is_open) {
            assert_near(summary_figure(summary, FIGURE_REQUESTS_PER_S), 6, 0.1);
            assert_near(summary_figure(summary, FIGURE_INPUT_TOKENS_PER_S), 8 * 32, 3);
        }
        rig_fini(&plain);
        rig_fini(&rig);
    }
}

TEST(hanging_up_does_not_make_a_busy_server_look_overloaded) {
    struct rig rig = rig_cancelling(0.5, LOAD_RATE);
    rig.spec.load = 36; /* of a capacity of 42.7 */
    rig.spec.arrival_shape = 1;
    rig.spec.measure.requests = 3000;
    rig_run(&rig);
    assert_int_equal(rig.point->ending, ENDING_COMPLETE);
    assert_false(rig.summary.overloaded);
    rig_fini(&rig);
}

TEST(a_session_goes_on_after_its_user_hangs_up) {
    struct rig rig = rig_cancelling(0.25, LOAD_RATE);
    rig.spec.turns = 4;
    rig.spec.load = 2;
    rig.spec.measure.requests = 2000;
    rig_run(&rig);
    assert_int_equal(rig.summary.whole.measured.abandoned, 500);
    assert_near(summary_figure(&rig.summary, FIGURE_SESSIONS_FAILED), 0, 0);
    assert_near(summary_figure(&rig.summary, FIGURE_SESSIONS_FINISHED), 500, 3);
    assert_near(summary_figure(&rig.summary, FIGURE_SESSIONS_PER_HOUR), 7200, 72);
    rig_fini(&rig);
}

/* What a server's metrics would have shown. */
struct witness {
    bool goes_on, has_gauge;
    enum { NO_COUNTER, COUNTS_EACH, COUNTS_FINISHED } counter;
    double foreign_tokens;
};

static struct hang_ups hang_ups_seen(struct rig *rig, struct witness witness) {
    struct scrapes *scrapes = &rig->point->scrapes;
    free(scrapes->items);
    *scrapes = (struct scrapes){.has_before = true, .has_after = true};
    for (int64_t at_ns = RIG_START_NS - 1; at_ns < rig->point->end_ns + 2 * NS_PER_S;
         at_ns += NS_PER_S + 1234567) {
        double running = 0, tokens = scrapes->count ? witness.foreign_tokens : 0;
        FOR_EACH_REQUEST (request, rig->point) {
            int32_t made = witness.goes_on ? request->asked_output_tokens : request->output_tokens;
            int64_t end_ns =
                request->done_ns + (made - request->output_tokens) * rig->costs.step_ns;
            running += request->sent_ns <= at_ns && at_ns < end_ns;
            if (at_ns >= end_ns &&
                (witness.counter == COUNTS_EACH || made == request->asked_output_tokens))
                tokens += made;
        }
        struct scrape *scrape = &APPEND(scrapes->items, scrapes->count);
        *scrape = (struct scrape){.at_ns = at_ns};
        for (enum metric metric = 0; metric < METRIC_KINDS; metric++)
            scrape->values[metric] = NAN;
        scrape->values[METRIC_RUNNING] = witness.has_gauge ? running : NAN;
        scrape->values[METRIC_OUTPUT_TOKENS] = witness.counter ? tokens : NAN;
    }
    struct server_side side = server_side_of(rig->point);
    return hang_ups_of(rig->point, &side);
}

TEST(the_audit_goes_by_the_counter_or_the_gauge_or_says_that_it_cannot) {
    static const struct {
        struct witness witness;
        enum hang_up_verdict verdict;
        const char *evidence;
    } cases[] = {{{false, false, COUNTS_EACH, 0}, HANG_UP_STOPPED, "its token counter"},
                 {{true, false, COUNTS_EACH, 0}, HANG_UP_IGNORED, "its token counter"},
                 {{true, false, COUNTS_FINISHED, 0}, HANG_UP_IGNORED, "its token counter"},
                 {{false, false, COUNTS_FINISHED, 0}, HANG_UP_UNKNOWN, "leaves out"},
                 {{false, true, COUNTS_FINISHED, 0}, HANG_UP_STOPPED, "its gauge"},
                 {{false, true, NO_COUNTER, 0}, HANG_UP_STOPPED, "its gauge"},
                 {{true, true, NO_COUNTER, 0}, HANG_UP_IGNORED, "its gauge"},
                 {{false, false, NO_COUNTER, 0}, HANG_UP_UNKNOWN, "neither"},
                 {{false, false, COUNTS_EACH, 10000}, HANG_UP_UNKNOWN, "other load"}};
    struct rig rig = rig_cancelling(0.25, LOAD_RATE);
    rig_run(&rig);
    assert_int_equal(rig.summary.hang_ups.verdict, HANG_UP_UNKNOWN);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct hang_ups hang_ups = hang_ups_seen(&rig, cases[i].witness);
        if (hang_ups.verdict != cases[i].verdict || !strstr(hang_ups.evidence, cases[i].evidence))
            fail_msg("case %zu: %d, by %s", i, hang_ups.verdict, hang_ups.evidence);
        if (hang_ups.verdict != HANG_UP_UNKNOWN)
            assert_near(hang_ups.wasted_share, cases[i].witness.goes_on, 0.01);
    }
    rig_fini(&rig);
}

static void fail_one_in_five(struct rig *rig, struct rig_request *request) {
    (void)rig;
    if (request->number % 5 == 4)
        request->answer = (struct rig_answer){NS_PER_MS, .outcome = OUTCOME_HTTP};
}

TEST(failures_weigh_no_more_in_attainment_for_the_hang_ups) {
    struct rig rig = rig_cancelling(0.5, LOAD_RATE);
    rig.spec.measure.requests = 2000;
    rig.rules = (struct point_rules){.max_error_rate = 0.5, .slo.limits_ns[0] = NS_PER_S};
    rig.script = fail_one_in_five;
    rig_run(&rig);
    assert_int_equal(rig.summary.whole.measured.failed, 400);
    assert_near(rig.summary.goodput.attainment, 0.8, 0.03);
    assert_near((rig.summary.attainment_interval.low + rig.summary.attainment_interval.high) / 2,
                0.8, 0.04);
    rig_fini(&rig);
}

static void end_every_other_early(struct rig *rig, struct rig_request *request) {
    (void)rig;
    request->job.output_tokens = request->number % 4 < 2 ? 4 : 50;
}

TEST(replies_that_end_before_their_hang_up_do_not_shorten_the_rest) {
    struct rig rig = rig_cancelling(0.5, LOAD_RATE);
    rig.script = end_every_other_early;
    rig_run(&rig);
    assert_near(summary_figure(&rig.summary, FIGURE_OUTPUT_TOKENS), 27, 0.5);
    assert_true(findings_contain(&rig.summary.findings, CHECK_CANCEL_MISSED));
    rig_fini(&rig);
}

static void end_at_half(struct rig *rig, struct rig_request *request) {
    (void)rig;
    request->job.output_tokens = 25;
}

TEST(unread_tokens_end_where_the_replies_do) {
    struct rig rig = rig_cancelling(0.5, LOAD_RATE);
    rig.script = end_at_half;
    rig_run(&rig);
    double unread = 0;
    FOR_EACH_REQUEST (request, rig.point)
        unread += 25 - request->output_tokens;
    assert_true(unread > 500);
    assert_near(rig.summary.hang_ups.unread_tokens, unread, 0.02 * unread);
    rig_fini(&rig);
}

RUN_TESTS(CASE(failures_weigh_no_more_in_attainment_for_the_hang_ups),
          CASE(replies_that_end_before_their_hang_up_do_not_shorten_the_rest),
          CASE(unread_tokens_end_where_the_replies_do),
          CASE(the_share_is_spread_evenly_and_follows_the_seed),
          CASE(the_other_requests_figures_stay_as_they_were),
          CASE(hanging_up_does_not_make_a_busy_server_look_overloaded),
          CASE(a_session_goes_on_after_its_user_hangs_up),
          CASE(the_audit_goes_by_the_counter_or_the_gauge_or_says_that_it_cannot))
