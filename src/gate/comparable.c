#include "gate/comparable.h"

#include <math.h>

#include "base/json.h"
#include "base/secrets.h"
#include "base/text.h"
#include "gate/change.h"
#include "gate/result_set.h"

static const double length_tolerance = 0.05;
/* Megatron's mean length is of a few rows, so it varies with the number of rounds. */
static const double sample_tolerance = 0.25;

static const char fields_from_server[] = "model api request hardware token_counts short_outputs "
                                         "media_repeated rows_over_context server salt";

/* The caller frees it. */
static char *text_of(const json_t *value) {
    struct buf text = {0};
    if (!value || json_is_null(value))
        buf_add_text(&text, "not set");
    else if (json_is_string(value))
        buf_add_text(&text, json_string_value(value));
    else if (json_is_number(value))
        buf_printf(&text, "%.15g", json_number_value(value));
    else
        json_add_text(&text, json_incref((json_t *)value), JSON_ENCODE_ANY | JSON_SORT_KEYS);
    return buf_text(&text);
}

static bool refuse(const char *field, const char *where, const char *before, const char *now,
                   struct error *err) {
    if (!strcmp(field, "start")) {
        const char *together = start_kind_name(START_TOGETHER),
                   *staggered = start_kind_name(START_STAGGERED);
        bool was_staggered = !strcmp(before, staggered);
        return fail(
            err,
            "not comparable: the start is %s in the baseline and %s in the run, which moves "
            "the latencies; run again with --baseline and no --start, or with --start %s; or "
            "record a new baseline",
            was_staggered ? staggered : together, was_staggered ? together : staggered,
            was_staggered ? staggered : together);
    }
    if (!strcmp(field, "load"))
        return fail(err,
                    "not comparable: load is %.300s in the baseline and %.300s in the run; give "
                    "the baseline's load again, such as its --rate, or record a new baseline",
                    before, now);
    if (!strcmp(field, "data") || !strcmp(field, "salt"))
        return fail(err,
                    "not comparable: the data sent differ from the baseline's: the file has "
                    "changed, or this version sends its rows' fields, salt or times otherwise; "
                    "record a new baseline, or add --allow-different %s",
                    field);
    return fail(err,
                "not comparable: %s%s%s is %.300s in the baseline and %.300s in the run; run the "
                "same workload, record a new baseline, or add --allow-different %s",
                strcmp(field, "length") ? field
                                        : "a point's length (--requests, --rounds or --duration)",
                *where ? " at " : "", where, before, now, rules_plain_field(field));
}

bool comparable_fields(const json_t *before, const json_t *now, const char *allow_different,
                       bool planned, struct difference *difference) {
    json_t *fields = json_copy((json_t *)before), *unused;
    json_object_update(fields, (json_t *)now);
    const char *field;
    bool ok = true;
    json_object_foreach (fields, field, unused) {
        if (!ok || rules_allow(allow_different, field) ||
            (planned && span_is_among(span_of(rules_plain_field(field)), fields_from_server)))
            continue;
        char *texts[] = {text_of(json_object_get(before, field)),
                         text_of(json_object_get(now, field))};
        ok = !strcmp(texts[0], texts[1]);
        snprintf(difference->field, sizeof difference->field, "%s", field);
        snprintf(difference->before, sizeof difference->before, "%s", texts[0]);
        snprintf(difference->now, sizeof difference->now, "%s", texts[1]);
        free(texts[0]);
        free(texts[1]);
    }
    json_decref(fields);
    return ok;
}

/* The first field with a masked secret that has no digest, and so cannot be compared. */
static const char *field_with_lost_secret(json_t *workload, const struct rules *rules) {
    const char *field;
    json_t *value;
    json_object_foreach (workload, field, value) {
        char *text = text_of(value);
        bool is_lost = strstr(text, SECRET_MASK) && !strstr(text, " #");
        free(text);
        if (is_lost && !rules_allow(rules->allow_different, field))
            return field;
    }
    return NULL;
}

static void drop_slos(json_t *workload) {
    const char *field;
    json_t *value;
    void *next;
    json_object_foreach_safe(workload, next, field,
                             value) if (!strcmp(rules_plain_field(field), "slo"))
        json_object_del(workload, field);
}

bool comparable_for_pairing(const json_t *one, const json_t *other, const char *allow_different,
                            struct difference *difference) {
    char *allowed = format_text("model,api,request,hardware,stream,salt,session_header,%s",
                                allow_different ? allow_different : "");
    bool ok = comparable_fields(one, other, allowed, false, difference);
    free(allowed);
    return ok;
}

bool comparable_workloads(const json_t *baseline, const json_t *run, const struct rules *rules,
                          bool planned, struct error *err) {
    json_t *before = json_copy(json_object_get(baseline, "workload")),
           *now = json_copy(json_object_get(run, "workload"));
    if (!rules_pick_figure(rules, FIGURE_GOOD_REQUESTS_PER_S)) {
        drop_slos(before);
        drop_slos(now);
    }
    if (!case_repeats(run)) { /* the run has no replies yet to show these */
        json_object_del(before, "short_outputs");
        json_object_del(before, "token_counts");
    }
    /* Only a steady window has a choice of start. */
    if (strcmp(json_text_or(before, "window", ""), json_text_or(now, "window", "")) != 0) {
        json_object_del(before, "start");
        json_object_del(now, "start");
    }
    struct difference found;
    bool ok = comparable_fields(before, now, rules->allow_different, planned, &found) ||
              refuse(found.field, "", found.before, found.now, err);
    const char *unknown = ok && !planned ? field_with_lost_secret(before, rules) : NULL;
    if (unknown)
        ok = fail(
            err,
            "not comparable: the baseline's %s holds a masked value, so there is no telling "
            "whether the run's is the same; record a new baseline, or add --allow-different %s",
            unknown, unknown);
    json_decref(before);
    json_decref(now);
    return ok;
}

/* A point's parts come with it. */
static const char *label_missing_from(const json_t *one, const json_t *other) {
    const char *label;
    json_t *point;
    json_object_foreach (json_object_get(other, "points"), label, point)
        if (!json_object_get(json_at(one, "points"), label) && !strstr(label, PART_SEPARATOR))
            return label;
    return NULL;
}

bool comparable_labels(const json_t *baseline, const json_t *run, const struct rules *rules,
                       bool takes_extra, struct error *err) {
    const char *missing = label_missing_from(run, baseline);
    const char *extra = takes_extra ? NULL : label_missing_from(baseline, run);
    return (!missing && !extra) || rules_allow(rules->allow_different, "points") ||
           fail(err,
                "not comparable: the point %.100s is missing from the %s; run the same loads, "
                "record a new baseline, or add --allow-different points",
                missing ? missing : extra, missing ? "run" : "baseline");
}

bool comparable_counts(const json_t *baseline, const json_t *run) {
    const json_t *before = point_request_counts(baseline), *now = point_request_counts(run);
    return !before || !now || change_mean_of(before) == change_mean_of(now);
}

/* Where lengths vary, a slower server finishes fewer requests, and so has a different mean. */
static bool have_the_same_requests(const json_t *baseline, const json_t *run,
                                   const json_t *workload, const char *field) {
    const char *asked = json_text_at(workload, field);
    bool vary = asked ? strpbrk(asked, "-~") || json_at(workload, "turns")
                      : json_at(workload, "data") || json_at(workload, "mix");
    return !vary || comparable_counts(baseline, run);
}

static const char *const length_fields[] = {POINT_INPUT, POINT_OUTPUT};

/* One start token more or less does not make a different workload. */
static bool differ(double tokens, double other_tokens, double tolerance) {
    return fabs(other_tokens - tokens) > fmax(tolerance * tokens, 1.5);
}

struct spread {
    double least, most;
};

static struct spread spread_of(const json_t *values) {
    struct spread spread = {INFINITY, 0};
    for (size_t i = 0; i < json_array_size(values); i++) {
        double value = json_number_value(json_array_get(values, i));
        spread = (struct spread){fmin(spread.least, value), fmax(spread.most, value)};
    }
    return spread;
}

/* With two or three repeats an interval is too wide to tell anything, so compare the extremes. */
static bool lie_apart(struct spread one, struct spread other, double tolerance) {
    double low = fmin(one.most, other.most), high = fmax(one.least, other.least);
    return high > low && differ(low, high, tolerance);
}

bool comparable_repeats(const json_t *one_case, const char *subject, const char *allow_different,
                        struct error *err) {
    /* Only another client appends results to one file, where runs with different flags can mix. */
    json_t *points =
               json_at(one_case, "workload.client") ? json_object_get(one_case, "points") : NULL,
           *point;
    const char *label;
    json_object_foreach (points, label, point) {
        for (const char *const *field = length_fields;
             field < length_fields + COUNT_OF(length_fields); field++) {
            struct spread spread = spread_of(json_object_get(point, *field));
            if (differ(spread.least, spread.most, length_tolerance) &&
                !rules_allow(allow_different, *field))
                return fail(
                    err,
                    "%s has results of different lengths at %.100s, which are no repeats of one "
                    "point: the mean %s runs from %s to %s; keep each length in a file of its own",
                    subject, label, *field, text_figure(spread.least).text,
                    text_figure(spread.most).text);
        }
    }
    return true;
}

bool comparable_lengths(const char *label, const json_t *baseline, const json_t *run,
                        const json_t *workload, const struct rules *rules, struct error *err) {
    const char *const *fields = length_fields;
    for (size_t i = 0; i < COUNT_OF(length_fields); i++) {
        const json_t *before = json_object_get(baseline, fields[i]),
                     *now = json_object_get(run, fields[i]);
        if (!before || !now || rules_allow(rules->allow_different, fields[i]) ||
            !have_the_same_requests(baseline, run, workload, fields[i]))
            continue;
        struct change change =
            change_of((struct repeated){.values = before}, (struct repeated){.values = now}, 1);
        double tolerance = !i && json_at(workload, "dataset") ? sample_tolerance : length_tolerance;
        if (differ(change.baseline, change.measured, tolerance) &&
            (change_is_beyond_noise(&change) ||
             lie_apart(spread_of(before), spread_of(now),
                       json_at(workload, "client") ? tolerance : sample_tolerance)))
            return refuse(fields[i], label, text_figure(change.baseline).text,
                          text_figure(change.measured).text, err);
    }
    return true;
}

/* How many times as long the run's requests are. NaN if unknown. */
static double length_factor(const json_t *baseline, const json_t *run, const char *key) {
    const json_t *before = json_object_get(baseline, key), *now = json_object_get(run, key);
    return before && now ? ratio(change_mean_of(now), change_mean_of(before)) : NAN;
}

/* Attention and queues both make time grow faster than length, hence the squares. */
static struct row_bias bias_of_length(const json_t *baseline, const json_t *run, const char *length,
                                      enum statistic statistic, bool longer_is_worse) {
    double mean = length_factor(baseline, run, length),
           own = length_factor(baseline, run, point_length_key(length, statistic).text);
    double shorter = pow(fmin(1, fmin(mean, own)), -2), longer = pow(fmax(1, fmax(mean, own)), 2);
    return longer_is_worse ? (struct row_bias){shorter, longer}
                           : (struct row_bias){fmax(shorter, longer), fmax(shorter, longer)};
}

struct row_bias comparable_row_bias(const json_t *baseline, const json_t *run,
                                    const struct figure_column *metric, const struct rules *rules) {
    if (comparable_counts(baseline, run) || rules_allow(rules->allow_different, "data"))
        return (struct row_bias){1, 1};
    if (isnan(length_factor(baseline, run, POINT_INPUT)))
        return (struct row_bias){INFINITY, INFINITY};
    /* A longer reply takes longer, but leaves fewer prompts to prefill, so it can work either way.
     */
    struct row_bias input = bias_of_length(baseline, run, POINT_INPUT, metric->statistic,
                                           metric->figure != FIGURE_INPUT_TOKENS_PER_S),
                    output = bias_of_length(baseline, run, POINT_OUTPUT, metric->statistic, false);
    return (struct row_bias){input.better * output.better, input.worse * output.worse};
}
