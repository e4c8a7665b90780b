#include "gate/baseline.h"

#include <math.h>
#include <stdio.h>

#include "base/files.h"
#include "base/json.h"
#include "base/spelling.h"
#include "gate/comparable.h"
#include "gate/shortfall.h"
#include "store/answers_json.h"

static bool check_values(const struct json_file *file, const json_t *point, const char *figure,
                         const json_t *values, struct error *err) {
    struct short_text lengths[2 * STAT_COUNT];
    const char *names[3 + COUNT_OF(lengths) + MOST_COLUMNS] = {POINT_REQUESTS, POINT_SENT,
                                                               POINT_DRAW};
    size_t count = 3;
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        lengths[i] = point_length_key(i % 2 ? POINT_OUTPUT : POINT_INPUT, (enum statistic)(i / 2));
        names[count++] = lengths[i].text;
    }
    FOR_EACH_COLUMN (metric, IN_GATE)
        names[count++] = metric->name;
    const json_t *place = json_is_null(values) || json_is_boolean(values) ? point : values;
    const char *nearest = spelling_nearest(span_of(figure), names, count);
    if (!nearest)
        return fail_in(file, place, err, "unknown metric '%.60s'; remove it", figure);
    if (strcmp(nearest, figure) != 0)
        return fail_in(file, place, err, "unknown metric '%.60s'; did you mean %s?", figure,
                       nearest);
    bool ok = json_array_size(values);
    for (size_t i = 0; i < json_array_size(values); i++)
        ok &= json_is_number(json_array_get(values, i)) &&
              json_number_value(json_array_get(values, i)) >= 0;
    return ok || fail_in(file, place, err, "%s must be a list of numbers, 0 or more, one a repeat",
                         figure);
}

/* NULL unless it is an object with members. */
static json_t *filled_member(const struct json_file *file, const json_t *parent, const char *key,
                             struct error *err) {
    json_t *member = json_object_get(parent, key);
    if (json_object_size(member))
        return member;
    error_set(err, ERROR_INPUT,
              "\"%.100s\" must be an object with members; restore the file, or record it again",
              key);
    json_file_blame(
        file, member && !json_is_null(member) && !json_is_boolean(member) ? member : parent, err);
    return NULL;
}

static bool check_case(const struct json_file *file, const json_t *one_case, struct error *err) {
    json_t *points = filled_member(file, one_case, "points", err), *point, *values;
    if (!points || !filled_member(file, one_case, "workload", err))
        return false;
    const char *label, *figure;
    json_object_foreach (points, label, point) {
        if (!filled_member(file, points, label, err))
            return false;
        json_object_foreach (point, figure, values)
            if (!check_values(file, point, figure, values, err))
                return false;
    }
    struct answer_fingerprints answers;
    bool ok = answer_fingerprints_from_json(&answers, json_at(one_case, "answers"));
    answer_fingerprints_fini(&answers);
    return ok || fail_in(file, one_case, err,
                         "\"answers\" is damaged; restore the file, or record it again");
}

static bool check_platform(const struct json_file *file, const json_t *figures, struct error *err) {
    const json_t *definitions = json_at(figures, "definitions");
    if (!json_is_text(definitions, definitions_name(figures_definitions(figures))))
        return fail_in(file, figures, err,
                       "\"definitions\" must be llmdyno, vllm, sglang or megatron");
    json_t *cases = filled_member(file, figures, "cases", err), *one_case;
    const char *name;
    json_object_foreach (cases, name, one_case)
        if (!filled_member(file, cases, name, err) || !check_case(file, one_case, err))
            return false;
    return cases;
}

bool baseline_take(struct result_set *set, const struct json_file *file, struct error *err) {
    const json_t *root = json_array_get(file->documents, 0);
    double format = json_number_at(root, "format");
    if (format != BASELINE_FORMAT)
        return fail_in(file, isnan(format) ? root : json_at(root, "format"), err,
                       "this llmdyno reads \"format\": %d; %s", BASELINE_FORMAT,
                       format > BASELINE_FORMAT ? "upgrade it" : "restore the file");
    json_t *figures;
    const char *name;
    set->platforms = json_incref(filled_member(file, root, "platforms", err));
    json_object_foreach (set->platforms, name, figures)
        if (!filled_member(file, set->platforms, name, err) || !check_platform(file, figures, err))
            return false;
    return set->platforms;
}

/* The fewest digits that read back the same, so that untouched lines stay as they are. */
static void add_real(struct buf *out, double value) {
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    buf_printf(out, strpbrk(text, ".e") ? "%s" : "%s.0", text);
}

/* One line per member, and a whole list on one line. */
static void add_json(struct buf *out, json_t *value, int indent) {
    const char *key;
    size_t index = 0;
    json_t *member;
    if (json_object_size(value)) {
        json_object_foreach (value, key, member) {
            buf_printf(out, "%s\n%*s", index++ ? "," : "{", indent + 2, "");
            json_add_text(out, json_string(key), JSON_ENCODE_ANY);
            buf_add_text(out, ": ");
            add_json(out, member, indent + 2);
        }
        buf_printf(out, "\n%*s}", indent, "");
    } else if (json_array_size(value)) {
        json_array_foreach (value, index, member) {
            buf_add_text(out, index ? ", " : "[");
            add_json(out, member, indent);
        }
        buf_add_text(out, "]");
    } else if (json_is_real(value)) {
        add_real(out, json_real_value(value));
    } else {
        json_add_text(out, json_incref(value), JSON_ENCODE_ANY);
    }
}

static json_t *rounded(double value) {
    char text[32];
    snprintf(text, sizeof text, "%.6g", value);
    value = strtod(text, NULL);
    return value == floor(value) && value < 1e15 ? json_integer(llround(value)) : json_real(value);
}

static json_t *stored_case(const json_t *one_case) {
    json_t *points = json_deep_copy(json_at(one_case, "points")), *point, *values, *value;
    const char *label, *figure;
    size_t index;
    json_object_foreach (points, label, point) {
        json_object_del(point, POINT_TIMED);
        json_object_del(point, POINT_STALLED);
        json_object_foreach (point, figure, values)
            json_array_foreach (values, index, value)
                json_array_set_new(values, index, rounded(json_number_value(value)));
    }
    return OBJECT_OF({"server", json_deep_copy(json_at(one_case, "server"))},
                     {"workload", json_deep_copy(json_at(one_case, "workload"))},
                     {"warnings", json_deep_copy(json_at(one_case, "warnings"))},
                     {"points", points}, {"answers", json_deep_copy(json_at(one_case, "answers"))});
}

bool baseline_was_recorded_from(const json_t *stored, const json_t *one_case) {
    if (json_at(stored, "plan") || !case_repeats(one_case)) /* a run too, or one yet to come */
        return false;
    json_t *own = stored_case(one_case), *point, *values;
    const char *label, *figure;
    bool is_same = true;
    json_object_foreach (json_object_get(stored, "points"), label, point)
        json_object_foreach (point, figure, values)
            is_same &= json_equal(
                values, json_object_get(json_object_get(json_at(own, "points"), label), figure));
    json_decref(own);
    return is_same;
}

static bool check_whole(const json_t *one_case, const char *subject, struct error *err) {
    const char *label;
    json_t *point;
    json_object_foreach (json_object_get(one_case, "points"), label, point) {
        const char *shortfall = shortfall_of_requests(point, NULL);
        shortfall = shortfall ? shortfall : shortfall_of_repeats(one_case, point, NULL);
        if (shortfall)
            return fail_run(err, "%s cannot be a baseline, since it fell short at %.100s. %s",
                            subject, label, shortfall);
    }
    return !json_at(one_case, "curtailed") ||
           fail_run(err,
                    "%s cannot be a baseline, since it fell short. %s Raise the budget, or leave "
                    "it out.",
                    subject, json_text_at(one_case, "curtailed"));
}

bool baseline_check_run(const json_t *figures, bool force, struct error *err) {
    const char *name;
    json_t *one_case;
    json_object_foreach (json_object_get(figures, "cases"), name, one_case) {
        const char *subject = strcmp(name, UNNAMED_CASE) ? name : "the run";
        const char *flaw = json_text_or(one_case, "invalid", json_text_at(one_case, "flattered"));
        if (flaw || !case_repeats(one_case))
            return fail_run(err, "%s cannot be a baseline: %s; put that right, and run it again",
                            subject, flaw ? flaw : "it has no figures");
        if (!check_whole(one_case, subject, err) ||
            !comparable_repeats(one_case, subject, NULL, err))
            return false;
        if (case_repeats(one_case) < BASELINE_FEWEST_REPEATS && !force)
            return fail(err,
                        "%s has %zu repeat%s, too few to show its noise; run it with --repeats 5, "
                        "or record it anyway with --force",
                        subject, case_repeats(one_case), case_repeats(one_case) == 1 ? "" : "s");
    }
    return true;
}

void baseline_put(json_t *root, const char *platform, const json_t *figures, struct buf *dropped) {
    json_t *platforms = json_object_get(root, "platforms"), *one_case;
    json_t *old = json_object_get(platforms, platform),
           *entry = figures_new(figures_definitions(figures));
    json_t *cases = json_object_get(entry, "cases");
    const char *name;
    json_object_foreach (json_object_get(figures, "cases"), name, one_case) {
        bool is_a_part = json_array_size(json_at(one_case, "plan.case")) ||
                         json_is_true(json_at(one_case, "is_a_part"));
        if (is_a_part && old && figures_definitions(old) == figures_definitions(figures))
            json_object_update_missing(cases, json_object_get(old, "cases"));
        json_object_set_new(cases, name, stored_case(one_case));
    }
    json_object_foreach (json_object_get(old, "cases"), name, one_case)
        if (!json_object_get(cases, name))
            buf_printf(dropped, "%s%s", dropped->len ? ", " : "", name);
    json_object_set_new(platforms, platform, entry);
}

bool baseline_save(const char *path, json_t *root, struct error *err) {
    struct buf text = {0};
    add_json(&text, root, 0);
    buf_add_text(&text, "\n");
    bool ok = files_replace(path, buf_span(&text), err);
    buf_fini(&text);
    return ok;
}
