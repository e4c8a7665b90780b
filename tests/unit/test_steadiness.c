/* Overload, starvation, spikes and drift on the rig: each is found, and healthy loads show none. */
#include "rig.h"

#define MS NS_PER_MS
#define SECONDS NS_PER_S

static bool finds(struct rig rig, enum check check) {
    rig_run(&rig);
    bool found = findings_contain(&rig.summary.findings, check);
    rig_fini(&rig);
    return found;
}

static size_t count_findings(struct rig rig) {
    rig_run(&rig);
    size_t count = rig.summary.findings.count;
    for (size_t i = 0; i < count; i++)
        print_message("%s\n", rig.summary.findings.items[i].message);
    rig_fini(&rig);
    return count;
}

static double elapsed_s(const struct rig *rig) { return ns_to_s(rig->now_ns - RIG_START_NS); }

static void resize_request(struct rig_request *request, double input_factor, double output_factor) {
    struct request_record *record = &request->dispatch.record;
    request->job.input_tokens = record->asked_input_tokens =
        (int32_t)ceil(request->job.input_tokens * input_factor);
    request->job.output_tokens = record->asked_output_tokens =
        (int32_t)ceil(request->job.output_tokens * output_factor);
    request->gap_buckets =
        resize(request->gap_buckets, (size_t)request->job.output_tokens, sizeof(uint16_t));
}

static void log_normal_lengths(struct rig *rig, struct rig_request *request) {
    struct random random = random_keyed((uint64_t)rig->costs.seed, request->number);
    double input_factor = exp(random_normal(&random) - 0.5);
    resize_request(request, input_factor, exp(random_normal(&random) - 0.5));
}

static void sorted_lengths(struct rig *rig, struct rig_request *request) {
    double factor = fmin(0.2 + elapsed_s(rig) / 10, 4);
    resize_request(request, factor, factor);
}

/* A minute at a rate, on an engine that is `utilisation` busy with it. */
static struct rig at_rate(double rate_per_s, double utilisation, int64_t slots, int seed) {
    enum { TOKENS = 20, PROMPT = 200 };
    double request_ns = 1e9 * utilisation / rate_per_s;
    return (struct rig){
        .spec = {.kind = LOAD_RATE,
                 .load = rate_per_s,
                 .exact_rate = true,
                 .start = START_STAGGERED,
                 .lengths = rig_lengths(PROMPT, TOKENS),
                 .warmup.request_times = 1.5,
                 .measure.duration_ns = 60 * SECONDS},
        .settings.seed = (uint64_t)seed,
        .costs = {.slots = slots,
                  .prefill_tokens_per_step = 4096,
                  .noise = 0.05,
                  .seed = seed,
                  .prefill_ns_per_token = llround(0.15 * request_ns / PROMPT),
                  .batch_ns_per_request = llround(0.35 * request_ns / TOKENS),
                  .step_ns = llround((0.35 + 0.5 * (double)slots) * request_ns / (TOKENS - 1))}};
}

static struct rig closed(double streams, int64_t requests, int seed) {
    return (struct rig){.spec = {.load = streams,
                                 .start = START_STAGGERED,
                                 .lengths = rig_lengths(900, 50),
                                 .measure.requests = requests},
                        .settings.seed = (uint64_t)seed,
                        .costs = {.slots = 256,
                                  .step_ns = 12 * MS,
                                  .batch_ns_per_request = MS / 10,
                                  .prefill_ns_per_token = 40 * NS_PER_US,
                                  .prefill_tokens_per_step = 4096,
                                  .noise = 0.05,
                                  .seed = seed}};
}

TEST(a_fifth_over_capacity_is_overload_even_at_a_low_rate) {
    size_t found = 0;
    for (int seed = 0; seed < 40; seed++)
        found += finds(at_rate(1 + seed % 6, 1.2, 1, seed), CHECK_SERVER_OVERLOADED);
    assert_in_range(found, 37, 40);
}

TEST(an_overloaded_points_latency_has_no_upper_bound) {
    struct rig rig = at_rate(3, 1.5, 4, 1);
    rig_run(&rig);
    assert_true(rig.summary.overloaded);
    assert_near(rig.summary.queue.capacity_per_s, 2, 0.15);
    assert_true(isnan(summary_interval(&rig.summary, FIGURE_TTFT, STAT_MEAN).high));
    assert_true(summary_interval(&rig.summary, FIGURE_TPOT, STAT_MEAN).high > 0);
    rig_fini(&rig);
}

TEST(healthy_rates_have_no_finding) {
    static const double rates_per_s[] = {1, 4, 12, 30};
    static const int64_t slots[] = {1, 4, 16};
    size_t alarms = 0;
    for (int seed = 0; seed < 192; seed++) {
        struct rig rig =
            at_rate(rates_per_s[seed % 4], seed / 48 % 2 ? 0.8 : 0.5, slots[seed / 4 % 3], seed);
        rig.script = seed / 12 % 2 ? log_normal_lengths : NULL;
        rig.spec.whole_replies = seed / 24 % 2;
        alarms += count_findings(rig);
    }
    assert_in_range(alarms, 0, 1);
}

TEST(a_server_that_is_filling_is_not_overloaded) {
    for (int seed = 0; seed < 12; seed++) {
        struct rig rig = at_rate(30, 0.8, 256, seed);
        rig.spec.start = START_TOGETHER;
        rig.spec.warmup.request_times = 0;
        rig.spec.measure.duration_ns = (5 + 5 * (seed % 3)) * SECONDS;
        rig.spec.whole_replies = seed / 3 % 2;
        rig.script = seed / 6 ? log_normal_lengths : NULL;
        assert_false(finds(rig, CHECK_SERVER_OVERLOADED));
    }
}

/* The server takes 5 per second. Rows from 20 to 100 come `burst_gap_ms` apart. */
static bool trace_overloads(int64_t gap_ms, int64_t burst_gap_ms) {
    struct trace_row rows[200];
    int64_t at_ns = 0;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        rows[i] = (struct trace_row){.at_ns = at_ns, .input_tokens = 200, .output_tokens = 20};
        at_ns += (i >= 20 && i < 100 ? burst_gap_ms : gap_ms) * MS;
    }
    return finds((struct rig){.spec = {.kind = LOAD_TRACE,
                                       .load = 1,
                                       .source = SOURCE_TRACE,
                                       .measure.requests = COUNT_OF(rows)},
                              .costs = at_rate(5, 1, 1, 0).costs,
                              .trace_rows = rows,
                              .trace_row_count = COUNT_OF(rows)},
                 CHECK_SERVER_OVERLOADED);
}

TEST(a_trace_is_overload_unless_its_queue_drains) {
    assert_true(trace_overloads(100, 100));
    assert_true(trace_overloads(165, 165));
    assert_false(trace_overloads(400, 100));
    assert_false(trace_overloads(400, 10));
}

TEST(healthy_closed_loops_have_no_finding) {
    static const int streams[] = {1, 4, 16, 64};
    size_t alarms = 0;
    for (int seed = 0; seed < 192; seed++) {
        int count = streams[seed % 4], kind = seed / 4 % 4, length = seed / 16 % 3;
        struct rig rig = closed(count, length == 2 ? 400 : 3 * (length ? count : 1), seed);
        rig.script = kind == 1 ? log_normal_lengths : NULL;
        rig.script = kind == 2 ? sorted_lengths : rig.script;
        rig.spec.turns = kind == 3 ? 3 : 0;
        rig.spec.whole_replies = seed / 48 == 1;
        rig.costs.slots = seed / 48 == 2 ? 8 : 256;
        alarms += count_findings(rig);
    }
    assert_in_range(alarms, 0, 1);
}

static double (*slowness_at)(double share);

static void change_speed(struct rig *rig, struct rig_request *request) {
    (void)request;
    rig->engines[0].costs.step_ns = llround(12e6 * slowness_at(fmin(elapsed_s(rig) / 40, 1)));
}

static double step(double share) { return share < 0.7 ? 1 : 1.5; }
static double speed_up(double share) { return share < 0.6 ? 1.5 : 1; }
static double ramp(double share) { return 1 + 0.7 * share; }
static double dip(double share) { return fabs(share - 0.5) < 0.1 ? 1.5 : 1; }
static double oscillation(double share) { return 1.3 + 0.3 * sin(8 * M_PI * share); }

TEST(drift_of_any_shape_is_found) {
    double (*const shapes[])(double) = {step, speed_up, ramp, dip, oscillation};
    for (int seed = 0; seed < 20; seed++) {
        struct rig rig = closed(seed / 5 % 2 ? 8 : 1, 0, seed);
        rig.spec.measure.duration_ns = 40 * SECONDS;
        rig.spec.whole_replies = seed / 10;
        rig.script = change_speed;
        /* After a staggered start, a speed-up opens the window anew. */
        rig.spec.start =
            shapes[seed % 5] == step || shapes[seed % 5] == ramp ? START_STAGGERED : START_TOGETHER;
        slowness_at = shapes[seed % 5];
        if (!finds(rig, CHECK_DRIFT))
            fail_msg("case %d was missed", seed);
    }
}

TEST(drift_is_found_at_random_arrivals) {
    size_t found = 0;
    for (int seed = 0; seed < 10; seed++) {
        struct rig rig = closed(5, 0, seed);
        rig.spec.kind = LOAD_RATE;
        rig.spec.measure.duration_ns = 60 * SECONDS;
        rig.script = change_speed;
        slowness_at = step;
        found += finds(rig, CHECK_DRIFT);
    }
    assert_in_range(found, 8, 10);
}

static struct rig_answer odd_answer;

static void answer_one_oddly(struct rig *rig, struct rig_request *request) {
    (void)rig;
    if (request->number == 200)
        request->answer = odd_answer;
}

static struct rig with_one(struct rig_answer answer, double streams) {
    struct rig rig = closed(streams, 2000, 1);
    odd_answer = answer;
    rig.script = answer_one_oddly;
    return rig;
}

TEST(one_slow_request_is_a_spike_and_a_hiccup_is_not) {
    for (int streams = 1; streams <= 16; streams *= 4) {
        struct rig rig =
            with_one((struct rig_answer){.ttft_ns = 2 * SECONDS, .gap_ns = 12 * MS}, streams);
        rig_run(&rig);
        assert_non_null(strstr(rig_message(&rig, CHECK_LATENCY_SPIKE), "first output for 2000 ms"));
        assert_int_equal(rig.summary.findings.count, 1);
        rig_fini(&rig);
        assert_true(
            finds(with_one((struct rig_answer){.ttft_ns = 50 * MS, .gap_ns = 200 * MS}, streams),
                  CHECK_LATENCY_SPIKE));
        assert_int_equal(count_findings(with_one(
                             (struct rig_answer){.ttft_ns = 250 * MS, .gap_ns = 12 * MS}, streams)),
                         0);
    }
}

static void stall_once(struct rig *rig, struct rig_request *request) {
    if (request->number == (size_t)(3 * rig->spec.load))
        rig->engines[0].step_end_ns += 1500 * MS;
}

TEST(a_stall_of_every_stream_is_one_finding) {
    for (int seed = 0; seed < 4; seed++) {
        struct rig rig = seed % 2 ? at_rate(30, 0.5, 16, seed) : closed(32, 160, seed);
        rig.spec.whole_replies = seed == 3;
        rig.script = stall_once;
        rig_run(&rig);
        assert_non_null(strstr(rig_message(&rig, CHECK_LATENCY_SPIKE),
                               seed == 3 ? "waited" : "No stream had any output"));
        assert_string_equal(rig_message(&rig, CHECK_DRIFT), "");
        rig_fini(&rig);
    }
}

static void lengthen_one(struct rig *rig, struct rig_request *request) {
    if (request->number == 200)
        resize_request(request, rig->spec.whole_replies ? 1 : 100, 20);
}

TEST(a_long_request_and_the_pause_that_it_causes_are_no_spike) {
    for (int seed = 0; seed < 4; seed++) {
        struct rig rig = closed(8, 600, seed);
        rig.costs.prefill_tokens_per_step = seed % 2 ? 4096 : 100000;
        rig.spec.whole_replies = seed / 2;
        rig.script = lengthen_one;
        assert_false(finds(rig, CHECK_LATENCY_SPIKE));
    }
}

TEST(a_wait_in_one_replicas_queue_is_no_spike) {
    for (int seed = 0; seed < 8; seed++) {
        struct rig rig = at_rate(1, 1, 1, seed);
        rig.settings.replica_count = 4;
        rig.script = log_normal_lengths;
        assert_false(finds(rig, CHECK_LATENCY_SPIKE));
    }
}

static void starve_the_first(struct rig *rig, struct rig_request *request) {
    (void)rig;
    if (request->number < 12)
        request->answer = (struct rig_answer){.ttft_ns = 9 * SECONDS, .gap_ns = 12 * MS};
}

TEST(streams_that_starve_outside_the_figures_make_a_point_invalid) {
    struct rig rig = closed(16, 40, 1);
    rig.spec.start = START_TOGETHER;
    rig.spec.warmup.requests = 16;
    rig.script = starve_the_first;
    rig_run(&rig);
    assert_non_null(strstr(rig_message(&rig, CHECK_REQUESTS_STARVED), "12 requests"));
    assert_true(summary_is_invalid(&rig.summary));
    rig_fini(&rig);
}

TEST(a_rate_that_is_not_the_label_is_named) {
    size_t named = 0;
    for (int seed = 0; seed < 20; seed++) {
        struct rig rig = at_rate(0.5, 0.1, 4, seed);
        rig.spec.exact_rate = false;
        rig.spec.start = START_TOGETHER;
        rig_run(&rig);
        bool is_off = fabs(rig.summary.rates.offered_per_s - 0.5) > 0.05;
        assert_int_equal(findings_contain(&rig.summary.findings, CHECK_RATE_OFF), is_off);
        named += is_off;
        rig_fini(&rig);
    }
    assert_in_range(named, 5, 18);
}

RUN_TESTS(CASE(a_fifth_over_capacity_is_overload_even_at_a_low_rate),
          CASE(an_overloaded_points_latency_has_no_upper_bound),
          CASE(healthy_rates_have_no_finding), CASE(a_server_that_is_filling_is_not_overloaded),
          CASE(a_trace_is_overload_unless_its_queue_drains),
          CASE(healthy_closed_loops_have_no_finding), CASE(drift_of_any_shape_is_found),
          CASE(one_slow_request_is_a_spike_and_a_hiccup_is_not),
          CASE(a_stall_of_every_stream_is_one_finding),
          CASE(a_long_request_and_the_pause_that_it_causes_are_no_spike),
          CASE(streams_that_starve_outside_the_figures_make_a_point_invalid),
          CASE(a_wait_in_one_replicas_queue_is_no_spike), CASE(drift_is_found_at_random_arrivals),
          CASE(a_rate_that_is_not_the_label_is_named))
