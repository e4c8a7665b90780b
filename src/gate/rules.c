#include "gate/rules.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/spelling.h"

static const double default_tolerance = 0.1;

static bool check_selector(struct span selector, struct error *err) {
    const char *names[2 * MOST_COLUMNS];
    size_t count = 0;
    FOR_EACH_COLUMN (metric, IN_GATE) {
        if (metric_match(metric, selector))
            return true;
        bool is_new = true;
        for (size_t i = 0; i < count; i++)
            is_new &= strcmp(names[i], metric->spec->gate.group) != 0;
        if (is_new)
            names[count++] = metric->spec->gate.group;
    }
    char groups[400] = "";
    for (size_t i = 0, used = 0; i < count && used < sizeof groups; i++) {
        const char *separator = i + 1 < count ? ", " : " or ";
        used += (size_t)snprintf(groups + used, sizeof groups - used, "%s%s", i ? separator : "",
                                 names[i]);
    }
    FOR_EACH_COLUMN (metric, IN_GATE)
        names[count++] = metric->name;
    const char *nearest = spelling_nearest(selector, names, count);
    if (nearest)
        return fail(err, "unknown metric '%.*s'; did you mean %s?", (int)selector.len, selector.at,
                    nearest);
    return fail(err, "unknown metric '%.*s'; give %s, or one figure, such as ttft_ms.p99",
                (int)selector.len, selector.at, groups);
}

/* A bare 10 could be 10% or ten times. */
static bool read_share(struct span text, double *share, struct error *err) {
    char digits[32], *end;
    text = span_trim(text);
    snprintf(digits, sizeof digits, "%.*s", (int)text.len, text.at);
    *share = strtod(digits, &end);
    bool is_percent = span_is(span_trim(span_of(end)), "%");
    *share /= is_percent ? 100 : 1;
    return (end > digits && *share >= 0 && (is_percent ? *share <= 100 : !*end && *share < 1)) ||
           fail(err, "'%s' is no share; write it like 10%% or 0.1", digits);
}

static bool pick(struct rules *rules, const char *text, struct error *err) {
    for (struct span rest = span_of(text), selector; span_split(&rest, ",", &selector);) {
        selector = span_trim(selector);
        if (!check_selector(selector, err))
            return false;
        FOR_EACH_COLUMN (metric, IN_GATE) {
            enum match match = metric_match(metric, selector);
            rules->picked[metric->index] =
                match > rules->picked[metric->index] ? match : rules->picked[metric->index];
        }
    }
    return true;
}

/* One figure's tolerance wins over its group's, and that over the general one. */
static bool set_tolerances(struct rules *rules, const char *text, struct error *err) {
    enum match set_by[MOST_COLUMNS] = {0};
    for (struct span rest = span_of(text), value, selector; span_split(&rest, ",", &value);) {
        span_split(&value, "=:", &selector);
        selector = span_trim(selector);
        bool is_general = !value.at || span_is_like(selector, "default");
        double share;
        if ((!is_general && !check_selector(selector, err)) ||
            !read_share(value.at ? value : selector, &share, err))
            return false;
        FOR_EACH_COLUMN (metric, IN_GATE) {
            enum match match = metric_match(metric, selector);
            if ((match || is_general) && match >= set_by[metric->index]) {
                rules->tolerances[metric->index] = share;
                set_by[metric->index] = match;
            }
        }
    }
    return true;
}

bool rules_parse(struct rules *rules, const struct rule_texts *texts, const char **faulty,
                 struct error *err) {
    *rules = (struct rules){
        .picks = texts->gate, .max_gain = NAN, .allow_different = texts->allow_different};
    FOR_EACH_COLUMN (metric, IN_GATE)
        rules->tolerances[metric->index] = default_tolerance;
    *faulty = NULL;
    if (texts->gate && !pick(rules, texts->gate, err))
        *faulty = "gate";
    else if (texts->tolerance && !set_tolerances(rules, texts->tolerance, err))
        *faulty = "tolerance";
    else if (texts->max_gain && !read_share(span_of(texts->max_gain), &rules->max_gain, err))
        *faulty = "max-gain";
    return !*faulty;
}

bool rules_pick_figure(const struct rules *rules, enum figure figure) {
    FOR_EACH_COLUMN (metric, IN_GATE)
        if (metric->figure == figure && rules->picked[metric->index])
            return true;
    return false;
}

static const char *or_saved(const char *text, const json_t *plan, const char *option) {
    return text ? text : json_text_at(plan, option);
}

struct rule_texts rule_texts_or_saved(struct rule_texts texts, const json_t *plan) {
    return (struct rule_texts){or_saved(texts.gate, plan, "gate"),
                               or_saved(texts.tolerance, plan, "tolerance"),
                               or_saved(texts.max_gain, plan, "max-gain"),
                               or_saved(texts.allow_different, plan, "allow-different")};
}

bool rules_name_field(struct span name, const char *field) {
    bool is_same = name.len == strlen(field);
    for (size_t i = 0; is_same && i < name.len; i++)
        is_same = name.at[i] == field[i] || (name.at[i] == '-' && field[i] == '_');
    return is_same;
}

const char *rules_plain_field(const char *field) {
    return span_starts(span_of(field), "mix.") ? strrchr(field, '.') + 1 : field;
}

bool rules_allow(const char *allow_different, const char *field) {
    for (struct span rest = span_of(allow_different ? allow_different : ""), name;
         span_split(&rest, ",", &name);)
        if (rules_name_field(span_trim(name), rules_plain_field(field)) ||
            (rules_plain_field(field) != field && span_is(span_trim(name), "mix")))
            return true;
    return false;
}
