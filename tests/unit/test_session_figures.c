/* Figures of sessions, from recordings made up here, so that every answer is exact. */
#include "analysis/summary.h"

#include "unit.h"

static int64_t at(double seconds) { return 1000 * NS_PER_S + llround(seconds * 1e9); }

static struct point_recording *point_of(enum window_kind window, int sessions, int turns,
                                        double seconds) {
    struct point_recording *point = point_recording_new(
        &(struct point_spec){.load = sessions,
                             .window = window,
                             .start = window == WINDOW_STEADY ? START_STAGGERED : START_TOGETHER,
                             .turns = turns,
                             .session_requests = turns});
    point->window_start_ns = at(0);
    point->window_end_ns = point->end_ns = at(seconds);
    return point;
}

/* After a pause of 3 s, it takes 1 s for 10 tokens. 900 of its 1,000 prompt tokens are cached. */
static struct request_record turn_of(int64_t session, int turn, double start_s) {
    struct request_record request = request_record_new(start_s < 0 ? STAGE_WARMUP : STAGE_MEASURE);
    request.session = session;
    request.turn = (uint16_t)turn;
    request.start_ns = request.sent_ns = at(start_s);
    request.first_ns = at(start_s + 0.1);
    request.last_ns = request.done_ns = at(start_s + 1);
    request.cycle_ns = 4 * NS_PER_S;
    request.input_tokens = 1000;
    request.cached_tokens = request.shared_tokens = 900;
    request.output_tokens = request.events = 10;
    request.decode_tokens = 9;
    request.window_tokens = start_s < 0 ? 0 : 10;
    return request;
}

static void add(struct point_recording *point, struct request_record request) {
    request_log_add(&point->requests, &request);
}

static struct summary summarise(struct point_recording *point) {
    struct summary summary;
    summary_init(&summary, point, &(struct point_rules){0});
    point_recording_free(point);
    return summary;
}

/* Four sessions of 1,000 turns, joined part-way, for 40 s. */
static struct point_recording *long_sessions(void) {
    struct point_recording *point = point_of(WINDOW_STEADY, 4, 1000, 40);
    for (int second = -4; second < 40; second++) {
        int session = (second + 4) % 4;
        add(point, turn_of(session + 1, 200 * session + 11 + (second - session) / 4, second));
    }
    return point;
}

TEST(a_steady_window_goes_by_requests_though_no_session_ends) {
    struct summary summary = summarise(long_sessions());
    assert_near(summary_figure(&summary, FIGURE_SESSIONS_PER_HOUR), 3.6, 1e-9);
    assert_near(summary_figure(&summary, FIGURE_SESSION_TIME), 1 + 999 * 4, 1e-6);
    assert_near(summary.sessions.mean_live, 4, 1e-9);
    assert_near(summary.sessions.started + summary.sessions.finished, 0, 0);
    assert_int_equal(summary.sessions.time_s.count, 0);
    struct interval interval = summary_interval(&summary, FIGURE_SESSIONS_PER_HOUR, STAT_MEAN);
    assert_true(interval.low <= 3.6 + 1e-9 && interval.high >= 3.6 - 1e-9);
    assert_near(summary_figure(&summary, FIGURE_CACHED_TOKENS_PER_S), 900, 1e-6);
    assert_near(summary_figure(&summary, FIGURE_COMPUTED_TOKENS_PER_S), 100, 1e-6);

    const struct breakdown *turns = &summary.breakdowns[BY_TURN];
    const struct range expected[] = {
        {9, .max = 16}, {17, .max = 32}, {129, .max = 256}, {257, .max = 512}, {513, .max = 1000}};
    assert_int_equal(turns->count, COUNT_OF(expected));
    for (size_t i = 0; i < turns->count; i++)
        assert_memory_equal(&turns->groups[i].values, &expected[i], sizeof *expected);
    summary_fini(&summary);
}

static struct request_record failed(struct request_record request) {
    request.outcome = OUTCOME_HTTP;
    request.status = 400;
    return request;
}

TEST(requests_do_not_stand_for_sessions_that_fail) {
    struct point_recording *point = long_sessions();
    add(point, failed(turn_of(1, 21, 38.5)));
    struct summary summary = summarise(point);
    assert_near(summary.sessions.failed, 1, 0);
    assert_true(isnan(summary.sessions.per_hour) && isnan(summary.sessions.mean_time_s));
    assert_non_null(strstr(summary.sessions.reason, "none finished"));
    summary_fini(&summary);

    point = long_sessions();
    add(point, failed(turn_of(1, 21, 38.5)));
    struct request_record last = turn_of(2, 1000, 38.5);
    last.ends_session = true;
    add(point, last);
    summary = summarise(point);
    assert_near(summary.sessions.per_hour, 3600 / 40.0, 1e-9);
    assert_true(summary.sessions.per_hour_interval.low < 3.6 && !summary.sessions.reason);
    summary_fini(&summary);
}

/* Sessions of 1, 2 and 3 turns, one after another with 3 s between them. */
static struct point_recording *whole_sessions(bool is_last_cut_off) {
    struct point_recording *point = point_of(WINDOW_WHOLE, 1, 3, 21);
    point->spec.session_requests = 2;
    for (int session = 1, second = 0; session <= 3; session++)
        for (int turn = 1; turn <= session; turn++, second += 4) {
            struct request_record request = turn_of(session, turn, second);
            request.ends_session = turn == session && !(is_last_cut_off && session == 3);
            add(point, request);
        }
    return point;
}

TEST(a_whole_window_counts_endings_and_times_each_session) {
    struct summary summary = summarise(whole_sessions(false));
    assert_near(summary.sessions.started, 3, 0);
    assert_near(summary.sessions.per_hour, 3 * 3600 / 21.0, 1e-9);
    assert_near(summary.sessions.mean_time_s, 5, 1e-9);
    assert_near(summary.sessions.time_s.max, 9, 1e-9);
    assert_near(summary.sessions.mean_live, 15 / 21.0, 1e-9);
    summary_fini(&summary);

    summary = summarise(whole_sessions(true));
    assert_near(summary.sessions.finished, 2, 0);
    assert_near(summary.sessions.mean_time_s, 5, 1e-9); /* not the 3 s of those that finished */
    assert_int_equal(summary.sessions.time_s.count, 0);
    summary_fini(&summary);
}

TEST(a_whole_window_that_saw_only_early_turns_says_so) {
    struct point_recording *point = point_of(WINDOW_WHOLE, 1, 40, 9);
    for (int turn = 1; turn <= 3; turn++)
        add(point, turn_of(1, turn, 4 * (turn - 1)));
    struct summary summary = summarise(point);
    assert_true(isnan(summary.sessions.per_hour) && isnan(summary.sessions.mean_time_s));
    assert_non_null(strstr(summary.sessions.reason, "steady window"));
    summary_fini(&summary);
}

/* Four sessions of 20 turns, of which the window holds the first two. */
static struct point_recording *first_turns(enum start_kind start) {
    struct point_recording *point = point_of(WINDOW_STEADY, 4, 20, 8);
    point->spec.start = start;
    for (int second = 0; second < 8; second++)
        add(point, turn_of(second % 4 + 1, second / 4 + 1, second));
    return point;
}

TEST(first_turns_do_not_stand_for_later_ones) {
    struct summary summary = summarise(first_turns(START_STAGGERED));
    assert_near(summary.sessions.mean_time_s, 1 + 19 * 4, 1e-9);
    summary_fini(&summary);

    summary = summarise(first_turns(START_TOGETHER));
    assert_true(isnan(summary.sessions.per_hour) && isnan(summary.sessions.mean_time_s));
    assert_non_null(strstr(summary.sessions.reason, "first turn"));
    summary_fini(&summary);
}

TEST(thrashing_is_predicted_from_all_users_though_some_are_between_sessions) {
    struct summary summary = summarise(first_turns(START_STAGGERED));
    assert_true(summary.sessions.mean_live < 3.5);
    assert_near(summary.cache_fit.live_sessions, 4, 0);
    summary_fini(&summary);
}

TEST(a_timeout_after_the_window_is_a_failure_too) {
    struct point_recording *point = long_sessions();
    struct request_record request = failed(turn_of(1, 21, 38.5));
    request.done_ns = at(100);
    add(point, request);
    struct summary summary = summarise(point);
    assert_true(isnan(summary.sessions.per_hour));
    summary_fini(&summary);
}

TEST(too_few_sessions_for_the_load_are_found) {
    const struct {
        double load;
        enum load_kind kind;
        bool is_short;
    } cases[] = {{1, LOAD_CONCURRENCY, false},
                 {8, LOAD_CONCURRENCY, true},
                 {0.15, LOAD_RATE, false},
                 {10, LOAD_RATE, true}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct point_recording *point = whole_sessions(false);
        point->spec.kind = cases[i].kind;
        point->spec.load = cases[i].load;
        struct summary summary = summarise(point);
        assert_int_equal(findings_contain(&summary.findings, CHECK_TOO_FEW_SESSIONS),
                         cases[i].is_short);
        summary_fini(&summary);
    }
}

/* Of 100 replies, the first `missing` have no count. All the others found 900 tokens, but the last
 * finds `last`. */
static double hit_share(int missing, int32_t last, bool on_own_replica, bool has_usage) {
    struct point_recording *point = point_of(WINDOW_WHOLE, 1, 1, 100);
    point->replicas = on_own_replica ? 2 : 1;
    for (int i = 0; i < 100; i++) {
        struct request_record request = turn_of(i + 1, 1, i);
        request.cached_tokens = i < missing ? -1 : i == 99 ? last : 900;
        request.input_tokens = i < missing && !has_usage ? -1 : 1000;
        request.replica = on_own_replica ? 1 + (i < missing) : 0;
        add(point, request);
    }
    struct summary summary = summarise(point);
    double share = summary.whole.cache.achieved;
    summary_fini(&summary);
    return share;
}

TEST(a_missing_count_is_zero_only_on_a_server_that_omits_zeros) {
    assert_near(hit_share(50, 900, false, true), 0.45, 1e-9);
    assert_true(isnan(hit_share(50, 0, false, true)));
    assert_true(isnan(hit_share(50, 900, true, true)));
    assert_true(isnan(hit_share(50, 900, false, false)));
    assert_near(hit_share(4, 0, false, true), 0.9 * 95 / 96, 1e-9);
}

/* Request N of 101 takes N seconds for 10 tokens, and leaves 10 N tokens uncached. */
static struct point_recording *ever_slower(bool has_counts) {
    struct point_recording *point = point_of(WINDOW_WHOLE, 101, 1, 101);
    point->spec.scenario = SCENARIO_AGENTX;
    for (int n = 1; n <= 101; n++) {
        struct request_record request = turn_of(n, 1, 0);
        request.last_ns = request.done_ns = at(n);
        request.input_tokens = 900 + 10 * n;
        request.shared_tokens = 0;
        request.cached_tokens = has_counts ? 900 : -1;
        add(point, request);
    }
    return point;
}

TEST(interactivity_follows_each_definition) {
    struct summary summary = summarise(ever_slower(true));
    assert_near(summary_figure(&summary, FIGURE_AGENTX_INTERACTIVITY), 10 / 91.0, 1e-9);
    assert_near(summary_figure(&summary, FIGURE_MLPERF_INTERACTIVITY), 10 / 51.0, 1e-9);
    assert_near(summary.agentx.rows[AGENTX_E2E][2], 76000, 1e-6);
    assert_near(summary.agentx.rows[AGENTX_SPEED][2], 9 / 75.9, 1e-9);
    assert_near(summary.agentx.rows[AGENTX_INTERACTIVITY][3], 10 / 91.0, 1e-9);
    assert_near(work_per_s(&summary.agentx.work).output_tokens, 10, 1e-9);
    summary_fini(&summary);
}

TEST(uncached_lengths_are_the_servers_or_else_the_workloads) {
    for (int has_counts = 0; has_counts < 2; has_counts++) {
        struct summary summary = summarise(ever_slower(has_counts));
        const struct group *groups = summary.breakdowns[BY_UNCACHED].groups;
        assert_int_equal(summary.breakdowns[BY_UNCACHED].count, 2);
        assert_int_equal(groups[0].values.max, has_counts ? 256 : 1024);
        assert_int_equal(groups[0].measured.ok, has_counts ? 25 : 12);
        assert_int_equal(isnan(summary_figure(&summary, FIGURE_COMPUTED_TOKENS_PER_S)) != 0,
                         !has_counts);
        summary_fini(&summary);
    }
}

/* The check that makes the point invalid, or CHECK_UNKNOWN. */
static enum check spoiled_by(int failures, const char *message) {
    struct point_recording *point = ever_slower(true);
    for (int i = 0; i < failures; i++) {
        struct request_record request = failed(turn_of(200 + i, 1, 0));
        request.message = point_recording_keep_message(point, message);
        add(point, request);
    }
    struct summary summary = summarise(point);
    const struct finding *invalid = findings_first_invalid(&summary.findings);
    enum check check = invalid ? invalid->check : CHECK_UNKNOWN;
    summary_fini(&summary);
    return check;
}

TEST(agentx_allows_a_tenth_to_fail_and_a_hundredth_to_overflow) {
    const char *overflow = "HTTP 400: This model's Maximum Context length is 8192 tokens";
    assert_int_equal(spoiled_by(11, "HTTP 400: no"), CHECK_UNKNOWN);
    assert_int_equal(spoiled_by(12, "HTTP 400: no"), CHECK_REQUESTS_FAILED);
    assert_int_equal(spoiled_by(1, overflow), CHECK_UNKNOWN);
    assert_int_equal(spoiled_by(2, overflow), CHECK_CONTEXT_OVERFLOWS);
}

TEST(a_history_that_the_server_does_not_count_is_found) {
    for (int32_t uncounted = 0; uncounted <= 900; uncounted += 900) {
        struct point_recording *point = long_sessions();
        struct request_record request = turn_of(1, 21, 38.5);
        request.uncounted_tokens = uncounted;
        add(point, request);
        struct summary summary = summarise(point);
        assert_int_equal(findings_contain(&summary.findings, CHECK_HISTORY_UNCOUNTED),
                         uncounted > 0);
        summary_fini(&summary);
    }
}

RUN_TESTS(CASE(a_steady_window_goes_by_requests_though_no_session_ends),
          CASE(requests_do_not_stand_for_sessions_that_fail),
          CASE(a_whole_window_counts_endings_and_times_each_session),
          CASE(a_whole_window_that_saw_only_early_turns_says_so),
          CASE(first_turns_do_not_stand_for_later_ones),
          CASE(thrashing_is_predicted_from_all_users_though_some_are_between_sessions),
          CASE(a_timeout_after_the_window_is_a_failure_too),
          CASE(too_few_sessions_for_the_load_are_found),
          CASE(a_missing_count_is_zero_only_on_a_server_that_omits_zeros),
          CASE(interactivity_follows_each_definition),
          CASE(uncached_lengths_are_the_servers_or_else_the_workloads),
          CASE(agentx_allows_a_tenth_to_fail_and_a_hundredth_to_overflow),
          CASE(a_history_that_the_server_does_not_count_is_found))
