#include "plan/combinations.h"

#include <strings.h>

#include "base/memory.h"

/* Within a group, one rules out the others. */
static const char *const rivals[][5] = {
    {"concurrency", "batch", "rate", "trace"},
    {"requests", "duration", "rounds"},
    {"lengths", "input-tokens"},
    {"lengths", "output-tokens"},
    {"find-max", "batch", "trace"},
    {"find-max", "baseline"},
    {"dataset", "trace", "repeat-word"},
    {"trace", "lengths"},
    {"trace", "input-tokens"},
    {"trace", "turns", "repeat-word"},
    {"trace", "shared-prefix", "repeat-word"},
    {"trace", "arrivals"},
    {"trace", "duration"},
};

static const char *const needs[][2] = {
    {"rounds", "batch"},     {"warmup-batch", "batch"},  {"speed", "trace"},
    {"trace-from", "trace"}, {"trace-to", "trace"},      {"block-tokens", "trace"},
    {"no-salt", "dataset"},  {"longest-row", "dataset"}, {"exact-rate", "rate"},
    {"shuffle", "dataset"},  {"dataset-mib", "dataset"}, {"prefix-groups", "shared-prefix"},
    {"attainment", "slo"},   {"trace-unit", "trace"},    {"format", "baseline"},
};

static bool is_in(const char *const *group, const char *name) {
    while (*group && strcmp(*group, name) != 0)
        group++;
    return *group;
}

static bool are_rivals(const char *one, const char *other) {
    for (size_t i = 0; i < COUNT_OF(rivals); i++)
        if (strcmp(one, other) != 0 && is_in(rivals[i], one) && is_in(rivals[i], other))
            return true;
    return false;
}

static const char *need_of(const char *name) {
    for (size_t i = 0; i < COUNT_OF(needs); i++)
        if (!strcmp(needs[i][0], name))
            return needs[i][1];
    return NULL;
}

bool combinations_check(const struct settings *settings, struct error *err) {
    for (size_t i = 0; i < settings->count; i++) {
        const struct setting *setting = &settings->items[i];
        const char *name = setting->option->name, *need = need_of(name), *rival = NULL;
        for (size_t j = 0; j < i; j++)
            if (are_rivals(name, settings->items[j].option->name))
                rival = settings->items[j].option->name;
        if (rival)
            error_set(err, ERROR_INPUT, "--%s and --%s cannot go together; leave one out", rival,
                      name);
        else if (need && !settings_find(settings, need))
            error_set(err, ERROR_INPUT, "--%s applies only with --%s; add that, or leave it out",
                      name, need);
        else
            continue;
        return setting->file && fail_within(err, "%s, line %d", setting->file, setting->line);
    }
    return true;
}

bool option_repeats(const struct option *option) {
    return option->parse == parse_texts || option->parse == parse_assignments;
}

static bool displaces(const struct setting *upper, const struct setting *lower) {
    const char *name = upper->option->name, *lower_name = lower->option->name;
    /* One length alone does not say what the other half of each pair is to be. */
    if (!strcmp(lower_name, "lengths") && strcmp(name, "lengths") != 0)
        return false;
    if (!strcmp(lower_name, "arrivals") || !strcmp(lower_name, "max-concurrency"))
        if (!strcmp(name, "concurrency") || !strcmp(name, "batch"))
            return true;
    if (!strcmp(lower_name, "baseline") &&
        !strcmp(name, "find-max")) /* no gate is dropped in silence */
        return false;
    if (upper->option != lower->option)
        return are_rivals(name, lower_name) ||
               (need_of(lower_name) && are_rivals(name, need_of(lower_name)));
    return !option_repeats(upper->option) ||
           !strncasecmp(upper->text, lower->text, strcspn(upper->text, ":=") + 1);
}

struct settings settings_overlaid(const struct settings *under, const struct settings *over) {
    struct settings both = {0};
    for (size_t i = 0; i < under->count; i++) {
        bool stays = true;
        for (size_t j = 0; j < over->count; j++)
            stays &= !displaces(&over->items[j], &under->items[i]);
        if (stays)
            APPEND(both.items, both.count) = under->items[i];
    }
    for (size_t i = 0; i < over->count; i++)
        APPEND(both.items, both.count) = over->items[i];
    return both;
}
