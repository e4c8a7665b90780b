/* Energy from made-up meters, each with one of the faults that real ones have. */
#include "analysis/device_choice.h"
#include "analysis/energy.h"
#include "input/csv.h"
#include "input/timestamp.h"
#include "telemetry/prometheus.h"

#include "unit.h"

#define AT(s) llround((100 + (s)) * 1e9)

/* The device draws 100 W, and 700 W from 0 s to 60 s. Zeroed, the meter is perfect. */
struct meter {
    bool no_counter, no_power, frozen;
    double power_lag_s, counter_tick_s, counter_error, gap_from_s, gap_to_s, reset_s, update_s;
    double zero_from_s, zero_to_s; /* it reads 0 W, and its counter stands */
};

static double true_joules(double at_s) { return 1e6 + 100 * at_s + 600 * fmin(fmax(at_s, 0), 60); }

static struct sample read_meter(struct meter meter, double at_s) {
    struct sample sample = sample_with_nothing(AT(at_s));
    double counted_s =
        meter.counter_tick_s > 0 ? floor(at_s / meter.counter_tick_s) * meter.counter_tick_s : at_s;
    double lag_s = fmax(meter.power_lag_s, 1e-6);
    if (!meter.no_power)
        sample.values[READING_POWER_W] = (true_joules(at_s) - true_joules(at_s - lag_s)) / lag_s;
    if (!meter.no_counter)
        sample.values[READING_ENERGY_J] =
            true_joules(meter.frozen ? 0 : counted_s) * (1 + meter.counter_error) -
            (meter.reset_s > 0 && at_s > meter.reset_s ? 1e6 : 0);
    if (at_s >= meter.zero_from_s && at_s < meter.zero_to_s && !meter.no_power)
        sample.values[READING_POWER_W] = 0;
    sample.values[READING_ENERGY_J] -=
        700 * (fmin(fmax(at_s, meter.zero_from_s), meter.zero_to_s) - meter.zero_from_s);
    return sample;
}

static struct device *add_gpu(struct devices *devices, const char *uuid, struct meter meter) {
    struct device *gpu = devices_get(
        devices, &(struct device_name){uuid, meter.update_s > 0 ? SOURCE_RELAYED : "nvml",
                                       .index = (int)devices->count});
    double step_s = meter.update_s > 0 ? meter.update_s : 0.1;
    for (int i = 0; i < 100 / step_s; i++) {
        double at_s = i * step_s - 10.03;
        struct sample sample = read_meter(meter, at_s);
        if (at_s < meter.gap_from_s || at_s >= meter.gap_to_s)
            device_add_sample(gpu, &sample);
    }
    return gpu;
}

enum trust { SOUND, UNCERTAIN, UNKNOWN };

static void check(struct meter meter, double from_s, double to_s, enum trust trust,
                  double tolerance) {
    struct devices devices = {0};
    struct energy energy;
    add_gpu(&devices, "a", meter)->charged = true;
    energy_init(&energy, &devices, GPUS, (struct period){AT(from_s), AT(to_s)});
    double truth = true_joules(to_s) - true_joules(from_s);
    assert_int_equal(!energy_is_known(&energy) ? UNKNOWN : energy.doubt ? UNCERTAIN : SOUND, trust);
    if (trust != UNKNOWN)
        assert_near(energy.joules, truth, truth * tolerance);
    energy_fini(&energy);
    devices_fini(&devices);
}

TEST(only_the_window_is_charged) {
    check((struct meter){0}, 1, 11, SOUND, 1e-6);
    check((struct meter){.no_counter = true}, 1, 11, SOUND, 1e-4);
    check((struct meter){.no_power = true}, -5, 5, SOUND, 1e-6);
    check((struct meter){0}, 0, 2, UNCERTAIN, 0.01); /* right, but too short to vouch for */
}

TEST(a_lagging_power_reading_does_not_move_the_counter) {
    check((struct meter){.power_lag_s = 1}, 0, 5, SOUND, 0.005);
    check((struct meter){.power_lag_s = 1, .counter_tick_s = 0.25}, 1, 21, SOUND, 0.005);
}

TEST(a_faulty_counter_is_never_trusted_quietly) {
    check((struct meter){.counter_tick_s = 0.1}, 1, 1.05, UNCERTAIN, 0.01);
    check((struct meter){.counter_error = -0.4}, 1, 11, UNCERTAIN, 0.41);
    check((struct meter){.reset_s = 5}, 1, 11, UNCERTAIN, 1e-4);
    check((struct meter){.reset_s = 5, .no_power = true}, 1, 11, UNCERTAIN, 1e-4);
    check((struct meter){.frozen = true}, 1, 11, SOUND, 1e-4);
    check((struct meter){.frozen = true, .no_power = true}, 1, 11, UNKNOWN, 0);
}

TEST(gaps_are_bridged_up_to_three_seconds) {
    check((struct meter){.no_counter = true, .gap_from_s = 4, .gap_to_s = 6.8}, 1, 21, SOUND, 1e-4);
    check((struct meter){.no_counter = true, .gap_from_s = 4, .gap_to_s = 9}, 1, 21, UNCERTAIN,
          1e-4);
    check((struct meter){.no_counter = true, .gap_from_s = 4, .gap_to_s = 19}, 1, 21, UNKNOWN, 0);
    check((struct meter){.gap_from_s = 4, .gap_to_s = 19}, 1, 21, SOUND,
          1e-6); /* the counter spans it */
    check((struct meter){.gap_from_s = -4, .gap_to_s = 5}, 1, 21, UNCERTAIN, 1e-4);
}

TEST(zero_watts_is_no_reading) {
    check((struct meter){.no_counter = true, .zero_from_s = 4, .zero_to_s = 6}, 1, 21, SOUND, 1e-4);
    check((struct meter){.no_counter = true, .zero_from_s = 4, .zero_to_s = 9}, 1, 21, UNCERTAIN,
          1e-4);
    check((struct meter){.no_counter = true, .zero_from_s = 4, .zero_to_s = 19}, 1, 21, UNKNOWN, 0);
    check((struct meter){.zero_from_s = 4, .zero_to_s = 19}, 1, 21, UNCERTAIN, 0.8);
    check((struct meter){.no_power = true, .zero_from_s = 4, .zero_to_s = 19}, 1, 21, UNCERTAIN,
          0.8);
}

TEST(a_slow_exporter_gives_a_doubt_or_nothing) {
    check((struct meter){.update_s = 1}, 2, 12, SOUND, 1e-6);
    check((struct meter){.update_s = 30}, 1, 11, UNKNOWN, 0);
    check((struct meter){.update_s = 30}, 1, 59, UNCERTAIN, 1e-6);
}

TEST(one_unknown_gpu_makes_the_total_unknown) {
    struct devices devices = {0};
    struct energy energy;
    add_gpu(&devices, "GPU-aa", (struct meter){0});
    add_gpu(&devices, "GPU-ab", (struct meter){.gap_from_s = 2, .gap_to_s = 999});
    assert_false(charge_named(&devices, "GPU-a", &(struct error){0}));
    assert_true(charge_named(&devices, "0, gpu-AB", &(struct error){0}));
    energy_init(&energy, &devices, GPUS, (struct period){AT(1), AT(11)});
    assert_false(energy_is_known(&energy));
    assert_non_null(strstr(energy.doubt, "GPU 1"));
    energy_fini(&energy);
    devices_fini(&devices);
}

static void set_busy(struct device *gpu, double from_s, double to_s) {
    for (size_t i = 0; i < gpu->sample_count; i++)
        gpu->samples[i].values[READING_UTILIZATION_PERCENT] =
            gpu->samples[i].at_ns > AT(from_s) && gpu->samples[i].at_ns < AT(to_s) ? 95 : 0;
    note_idle(gpu, (struct period){AT(-4), AT(-2)});
}

TEST(a_neighbours_work_is_not_charged) {
    struct devices devices = {0};
    set_busy(add_gpu(&devices, "ours", (struct meter){0}), 0, 60);
    set_busy(add_gpu(&devices, "theirs", (struct meter){0}), 9, 30);
    assert_int_equal(charge_risen(&devices, (struct period){AT(1), AT(11)}, false), RISE_UNCLEAR);
    assert_int_equal(charge_risen(&devices, (struct period){AT(12), AT(22)}, false), RISE_CLEAR);
    assert_int_equal(charge_risen(&devices, (struct period){AT(40), AT(50)}, false), RISE_CLEAR);
    assert_true(devices.items[0].charged && !devices.items[1].charged);
    devices_fini(&devices);
}

TEST(prometheus_text_is_read_by_its_grammar) {
    struct span page = span_of("# HELP a b 1\r\n\r\na{x=\"},y=\\\"1\\\\\", y=\"2\\n\",} 1.5e3 "
                               "17\r\nbroken{x=\"1 2\nb\t+Inf\nc{} x\nd 4");
    struct series series;
    char label[16];
    assert_true(prometheus_next(&page, &series) && span_is(series.name, "a") &&
                series.value == 1500);
    assert_true(prometheus_label(&series, "x", label, sizeof label) && !strcmp(label, "},y=\"1\\"));
    assert_true(prometheus_label(&series, "y", label, sizeof label) && !strcmp(label, "2\n"));
    assert_false(prometheus_label(&series, "z", label, sizeof label));
    assert_true(prometheus_next(&page, &series) && span_is(series.name, "b") &&
                isinf(series.value));
    assert_true(prometheus_next(&page, &series) && span_is(series.name, "d") && series.value == 4);
    assert_false(prometheus_next(&page, &series));
}

TEST(numbers_are_read_as_people_write_them) {
    static const char *const spellings[] = {"1965.5",  "1965,5 W",   "1,965.50", "1.965,5",
                                            "1 965,5", "1'965.5MHz", "1.9655e3", "+1965.5"};
    double value;
    struct span unit;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        assert_int_equal(csv_number(span_of(spellings[i]), &value, &unit), NUMBER_READ);
        assert_near(value, 1965.5, 1e-9);
    }
    assert_int_equal(csv_number(span_of("1,965"), &value, &unit), NUMBER_AMBIGUOUS);
    assert_int_equal(csv_number(span_of("[N/A]"), &value, &unit), NUMBER_MISSING);
}

static int64_t read_time(struct timestamp_reader *reader, const char *text,
                         enum timestamp_form form) {
    int64_t unix_ns = 0;
    assert_int_equal(timestamp_read(reader, span_of(text), &unix_ns, &(struct error){0}), form);
    return unix_ns;
}

TEST(times_are_read_as_people_write_them) {
    static const char *const spellings[] = {"2027/01/31 14:05:06.500",
                                            "2027-01-31T13:05:06.5Z",
                                            "2027-01-31 08:05:06,5 -05:00",
                                            "31.01.2027 14:05:06.5",
                                            "1/31/27 2:05:06.5 PM",
                                            "31/01/2027 14:05:06.5",
                                            "31-Jan-2027 14:05:06.5",
                                            "January 31, 2027 14:05:06.5 +0100",
                                            "1801400706.5",
                                            "1801400706500"};
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        assert_int_equal(read_time(&(struct timestamp_reader){0}, spellings[i], TIMESTAMP_READ),
                         1801400706500 * NS_PER_MS);
    read_time(&(struct timestamp_reader){0}, "01/02/2027 14:05", TIMESTAMP_AMBIGUOUS);
    read_time(&(struct timestamp_reader){0}, "05:06.5", TIMESTAMP_NONE);
}

TEST(the_hour_that_comes_twice_is_told_apart) {
    struct timestamp_reader reader = {0};
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    read_time(&reader, "2026/10/25 02:30:00", TIMESTAMP_AMBIGUOUS);
    int64_t start_ns = read_time(&reader, "2026/10/25 01:50:00", TIMESTAMP_READ);
    for (int step = 1; step <= 13; step++) {
        char text[32];
        int minutes = 110 + 10 * step - (step > 6 ? 60 : 0);
        snprintf(text, sizeof text, "2026/10/25 %02d:%02d:00", minutes / 60, minutes % 60);
        assert_int_equal(read_time(&reader, text, TIMESTAMP_READ) - start_ns,
                         NS_PER_S * 600 * step);
    }
}

RUN_TESTS(CASE(only_the_window_is_charged), CASE(a_lagging_power_reading_does_not_move_the_counter),
          CASE(a_faulty_counter_is_never_trusted_quietly),
          CASE(gaps_are_bridged_up_to_three_seconds), CASE(zero_watts_is_no_reading),
          CASE(a_slow_exporter_gives_a_doubt_or_nothing),
          CASE(one_unknown_gpu_makes_the_total_unknown), CASE(a_neighbours_work_is_not_charged),
          CASE(prometheus_text_is_read_by_its_grammar), CASE(numbers_are_read_as_people_write_them),
          CASE(times_are_read_as_people_write_them), CASE(the_hour_that_comes_twice_is_told_apart))
