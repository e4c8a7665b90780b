#include "report/charts.h"

#include "analysis/slowest.h"
#include "base/json.h"

enum { MOST_STEPS = 160, MOST_SAMPLES = 20000 };

static const double levels[] = {0,   0.01,  0.02, 0.05,  0.1,  0.15,  0.2,   0.25, 0.3, 0.35,
                                0.4, 0.45,  0.5,  0.55,  0.6,  0.65,  0.7,   0.75, 0.8, 0.85,
                                0.9, 0.925, 0.95, 0.975, 0.99, 0.995, 0.999, 1};

/* Equal steps of time, each the mean of what fell into it. */
struct series {
    int64_t from_ns, step_ns;
    size_t count;
    double sums[MOST_STEPS], weights[MOST_STEPS];
};

static struct series series_over(int64_t from_ns, int64_t to_ns, int64_t least_step_ns) {
    int64_t span_ns = max_i64(to_ns - from_ns, 1),
            count = clamp_i64(span_ns / least_step_ns, 1, MOST_STEPS);
    return (struct series){from_ns, (span_ns + count - 1) / count, (size_t)count, {0}, {0}};
}

/* Adds a level that held from one time to another. */
static void series_add_level(struct series *series, int64_t from_ns, int64_t to_ns, double level) {
    from_ns = max_i64(from_ns - series->from_ns, 0);
    to_ns = min_i64(to_ns - series->from_ns, (int64_t)series->count * series->step_ns);
    for (int64_t step = from_ns / series->step_ns; !isnan(level) && step * series->step_ns < to_ns;
         step++) {
        double inside_ns = (double)(min_i64(to_ns, (step + 1) * series->step_ns) -
                                    max_i64(from_ns, step * series->step_ns));
        series->sums[step] += level * inside_ns;
        series->weights[step] += inside_ns;
    }
}

static json_t *short_number(double value) {
    double scale = pow(10, 4 - floor(log10(fabs(value))));
    return value == 0 ? json_integer(0)
                      : number_to_json(scale >= 1 ? round(value * scale) / scale : round(value));
}

/* With `adds_up`, levels that overlap are summed, and a step with none is 0. Null if it has no
 * value. */
static json_t *series_to_json(const struct series *series, int64_t origin_ns, bool adds_up) {
    json_t *values = json_array();
    bool has_any = false;
    for (size_t i = 0; i < series->count; i++) {
        has_any |= series->weights[i] > 0;
        json_array_append_new(values,
                              short_number(series->sums[i] / (adds_up ? (double)series->step_ns
                                                                      : series->weights[i])));
    }
    json_t *json = OBJECT_OF({"start_s", json_real(ns_to_s(series->from_ns - origin_ns))},
                             {"step_s", json_real(ns_to_s(series->step_ns))}, {"values", values});
    if (has_any)
        return json;
    json_decref(json);
    return json_null();
}

static json_t *power_to_json(const struct devices *devices, int64_t from_ns, int64_t to_ns,
                             int64_t origin_ns) {
    struct series total = series_over(from_ns, to_ns, NS_PER_S / 10);
    for (size_t step = 0; step < total.count; step++) {
        int64_t start_ns = from_ns + (int64_t)step * total.step_ns;
        for (const struct device *device = devices->items; device < devices->items + devices->count;
             device++) {
            if (!device->charged || device_kind_of(device) != GPUS)
                continue;
            double sum_w = 0, count = 0;
            for (size_t i = device_sample_from(device, start_ns);
                 i < device->sample_count && device->samples[i].at_ns < start_ns + total.step_ns;
                 i++) {
                sum_w += device_power_at(device, device->samples[i].at_ns);
                count++;
            }
            total.sums[step] +=
                count > 0 ? sum_w / count : device_power_at(device, start_ns + total.step_ns / 2);
            total.weights[step] = 1;
        }
    }
    return series_to_json(&total, origin_ns, false);
}

static json_t *gauge_to_json(const struct point_recording *point, enum metric metric,
                             int64_t origin_ns) {
    const struct scrapes *scrapes = &point->scrapes;
    struct series series = series_over(point->start_ns, point->end_ns, NS_PER_S);
    /* The first and the last see an idle server, before and after the point. */
    for (size_t i = scrapes->has_before; i + scrapes->has_after < scrapes->count; i++)
        series_add_level(&series, scrapes->items[i].at_ns - NS_PER_S / 2,
                         scrapes->items[i].at_ns + NS_PER_S / 2, scrapes->items[i].values[metric]);
    return series_to_json(&series, origin_ns, false);
}

static json_t *quantiles_to_json(const struct point_recording *point, enum figure figure) {
    size_t count;
    double *values =
        measured_values(point, figure_of, figure, 1 + point->requests.count / MOST_SAMPLES, &count);
    json_t *json = count ? json_array() : json_null();
    stats_sort(values, count);
    for (size_t i = 0; count && i < COUNT_OF(levels); i++)
        json_array_append_new(json, short_number(stats_quantile(values, count, levels[i])));
    free(values);
    return json;
}

static json_t *gap_quantiles_to_json(const struct histogram *gaps) {
    json_t *json = gaps->tally.count ? json_array() : json_null();
    for (size_t i = 0; gaps->tally.count && i < COUNT_OF(levels); i++)
        json_array_append_new(json, short_number(histogram_quantile_ns(gaps, levels[i]) / 1e6));
    return json;
}

/* Steps that hold a few requests each, so that a line through them has few holes. */
static struct series series_for_requests(const struct point_recording *point) {
    enum { REQUESTS_PER_STEP = 5 };
    int64_t steps = max_i64((int64_t)point->requests.count / REQUESTS_PER_STEP, 1);
    return series_over(point->start_ns, point->end_ns,
                       max_i64((point->end_ns - point->start_ns) / steps, NS_PER_S / 10));
}

static void series_add_value(struct series *series, int64_t at_ns, double value, double weight) {
    int64_t step =
        clamp_i64((at_ns - series->from_ns) / series->step_ns, 0, (int64_t)series->count - 1);
    series->sums[step] += isnan(value) ? 0 : value * weight;
    series->weights[step] += isnan(value) ? 0 : weight;
}

/* Raises the steps from one time to another to at least a length of time. */
static void series_add_peak(struct series *series, int64_t from_ns, int64_t to_ns,
                            int64_t peak_ns) {
    int64_t last = min_i64((to_ns - series->from_ns) / series->step_ns, (int64_t)series->count - 1);
    for (int64_t step = max_i64(from_ns - series->from_ns, 0) / series->step_ns; step <= last;
         step++) {
        series->sums[step] = fmax(series->sums[step], ns_to_ms(peak_ns));
        series->weights[step] = 1;
    }
}

static void series_add_wait(struct series *series, int64_t from_ns, int64_t wait_ns) {
    series_add_peak(series, from_ns, from_ns + wait_ns, wait_ns);
}

/* A mean hides one slow request, so this is the longest wait for output that was under way. A gap
 * whose time is not recorded stands for all of its reply. */
static json_t *longest_waits_to_json(const struct point_recording *point, int64_t origin_ns) {
    struct series waits = series_over(point->start_ns, point->end_ns, NS_PER_S / 10);
    FOR_EACH_REQUEST (request, point) {
        size_t pauses = record_pause_count(request);
        series_add_wait(&waits, request->start_ns, slow_ns(request, SLOW_TO_BEGIN));
        if (!request->first_ns)
            continue;
        series_add_peak(&waits, request->first_ns, request->last_ns,
                        pauses ? record_usual_gap_ns(request) : request->longest_gap_ns);
        if (request->outcome != OUTCOME_OK)
            series_add_wait(&waits, request->last_ns, request->done_ns - request->last_ns);
        for (size_t i = 0; i < pauses; i++)
            series_add_wait(&waits, request->start_ns + request->pauses[i].after_ns,
                            request->pauses[i].length_ns);
    }
    json_t *json = series_to_json(&waits, origin_ns, false);
    json_object_set_new(json, "is_peak", json_true());
    return json;
}

/* Mean latencies, by when their requests were due, beside the rate at which those came. */
static json_t *latencies_to_json(const struct point_recording *point, int64_t origin_ns) {
    static const enum figure figures[] = {FIGURE_TTFT, FIGURE_TPOT, FIGURE_E2E};
    struct series due = series_for_requests(point), failed = due,
                  latencies[COUNT_OF(figures)] = {due, due, due};
    FOR_EACH_REQUEST (request, point) {
        if (load_is_open(point->spec.kind))
            series_add_value(&due, request->start_ns, 1, NS_PER_S);
        if (outcome_is_failure(request->outcome))
            series_add_value(&failed, request->start_ns, 1, NS_PER_S);
        for (size_t i = 0; i < COUNT_OF(figures); i++)
            if (request->outcome == OUTCOME_OK && !request->skipped_tokens)
                series_add_value(&latencies[i], request->start_ns, figure_of(figures[i], request),
                                 1);
    }
    json_t *json = OBJECT_OF({"offered_per_s", series_to_json(&due, origin_ns, true)},
                             {"failed_per_s", series_to_json(&failed, origin_ns, true)},
                             {"longest_wait_ms", longest_waits_to_json(point, origin_ns)});
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        json_object_set_new(json, figure_specs[figures[i]].key,
                            series_to_json(&latencies[i], origin_ns, false));
    return json;
}

json_t *charts_of_point(const struct point_recording *point, const struct devices *devices,
                        int64_t since_ns, int64_t origin_ns) {
    const struct timeline *timeline = &point->timeline;
    struct series tokens = series_over(point->start_ns, point->end_ns, NS_PER_S / 10),
                  in_flight = tokens, embedded = tokens;
    for (int i = 0; i < timeline->used; i++)
        series_add_level(
            &tokens, timeline->start_ns + i * timeline->bucket_ns,
            min_i64(point->end_ns, timeline->start_ns + (i + 1) * timeline->bucket_ns),
            timeline->tokens[i] /
                ns_to_s(clamp_i64(point->end_ns - timeline->start_ns - i * timeline->bucket_ns, 1,
                                  timeline->bucket_ns)));
    bool is_by_input = headline_throughput(point) == FIGURE_INPUT_TOKENS_PER_S;
    FOR_EACH_REQUEST (request, point) {
        if (request->sent_ns)
            series_add_level(&in_flight, request->sent_ns, request->done_ns, 1);
        if (request->events || request->outcome != OUTCOME_OK)
            continue;
        /* The tokens of a whole reply are spread over its latency. An embedding has only input. */
        double latency_s = ns_to_s(request->done_ns - request->sent_ns);
        if (request->output_tokens > 0)
            series_add_level(&tokens, request->sent_ns, request->done_ns,
                             ratio(request->output_tokens, latency_s));
        else if (is_by_input && request->input_tokens > 0)
            series_add_level(&embedded, request->sent_ns, request->done_ns,
                             ratio(request->input_tokens, latency_s));
    }
    json_t *quantiles = json_object();
    FOR_EACH_COLUMN (column, IN_CHARTS)
        json_object_set_new(quantiles, column->spec->key,
                            column->figure == FIGURE_ITL
                                ? gap_quantiles_to_json(&point->itl)
                                : quantiles_to_json(point, column->figure));
    json_t *json = OBJECT_OF(
        {"start_s", moment_to_json(point->start_ns, origin_ns)},
        {"window_start_s", moment_to_json(point->window_start_ns, origin_ns)},
        {"window_end_s", moment_to_json(point->window_end_ns, origin_ns)},
        {"end_s", moment_to_json(point->end_ns, origin_ns)},
        {"series",
         OBJECT_OF({"watts_before", power_to_json(devices, since_ns, point->start_ns, origin_ns)},
                   {"watts", power_to_json(devices, point->start_ns, point->end_ns, origin_ns)},
                   {"output_tokens_per_s", series_to_json(&tokens, origin_ns, true)},
                   {"embedded_tokens_per_s", series_to_json(&embedded, origin_ns, true)},
                   {"in_flight", series_to_json(&in_flight, origin_ns, true)},
                   {"waiting", gauge_to_json(point, METRIC_WAITING, origin_ns)},
                   {"kv_cache_use", gauge_to_json(point, METRIC_KV_USE, origin_ns)})},
        {"quantiles", quantiles});
    json_object_update_new(json_object_get(json, "series"), latencies_to_json(point, origin_ns));
    return json;
}

json_t *charts_quantile_levels(void) {
    json_t *json = json_array();
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        json_array_append_new(json, json_real(levels[i]));
    return json;
}

static void thin(json_t *series, size_t most) {
    const json_t *values = json_at(series, "values");
    size_t count = json_array_size(values);
    if (count <= most)
        return;
    json_t *means = json_array();
    for (size_t group = 0; group < most; group++) {
        double sum = 0, known = 0, peak = 0;
        for (size_t i = group * count / most; i < (group + 1) * count / most; i++) {
            sum += json_number_value(json_array_get(values, i));
            peak = fmax(peak, json_number_value(json_array_get(values, i)));
            known += json_is_number(json_array_get(values, i));
        }
        json_array_append_new(
            means, short_number(json_at(series, "is_peak") && known > 0 ? peak : sum / known));
    }
    json_object_update_new(series, OBJECT_OF({"step_s", json_real(json_number_at(series, "step_s") *
                                                                  (double)count / (double)most)},
                                             {"values", means}));
}

json_t *charts_thinned(const json_t *charts, size_t most) {
    json_t *copy = json_deep_copy(charts), *series;
    const char *name;
    json_object_foreach (json_object_get(copy, "series"), name, series)
        thin(series, most);
    return copy;
}
