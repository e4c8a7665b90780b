#include "plan/options.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/secrets.h"

enum { LONGEST_NAME = 40 };

static int64_t edit_distance(struct span from, struct span to) {
    int64_t row[LONGEST_NAME + 1];
    if (from.len > LONGEST_NAME || to.len > LONGEST_NAME)
        return LONGEST_NAME;
    for (size_t j = 0; j <= to.len; j++)
        row[j] = (int64_t)j;
    for (size_t i = 0; i < from.len; i++) {
        int64_t diagonal = row[0]++;
        for (size_t j = 0; j < to.len; j++) {
            int64_t replaced = diagonal + ((from.at[i] | ' ') != (to.at[j] | ' '));
            diagonal = row[j + 1];
            row[j + 1] = min_i64(replaced, min_i64(row[j], row[j + 1]) + 1);
        }
    }
    return row[to.len];
}

const char *options_nearest(struct span wrong, const char *const *names, size_t count) {
    const char *nearest = NULL;
    int64_t least = (int64_t)wrong.len / 3 + 2;
    for (size_t i = 0; i < count; i++) {
        struct span name = span_of(names[i]);
        bool is_part = wrong.len > 2 && memmem(name.at, name.len, wrong.at, wrong.len);
        int64_t distance = min_i64(edit_distance(wrong, name), is_part ? 2 : LONGEST_NAME);
        if (distance < least) {
            least = distance;
            nearest = names[i];
        }
    }
    return nearest;
}

bool options_has(const struct option_table *table, const struct option *option) {
    for (bool inherits = !option->only_for; inherits && option->name;)
        option--;
    return !option->only_for || option->only_for & table->command_bit;
}

bool options_given(const struct arguments *arguments, const char *name) {
    return json_object_get(arguments->given, name);
}

static const struct option *find(const struct option_table *table, struct span name,
                                 struct error *err) {
    const char **names = alloc_zeroed(table->count, sizeof *names);
    const struct option *found = NULL;
    size_t count = 0;
    for (const struct option *row = table->rows; row < table->rows + table->count; row++) {
        if (!row->name || !options_has(table, row))
            continue;
        names[count++] = row->name;
        found = span_is(name, row->name) ? row : found;
    }
    const char *nearest = found ? NULL : options_nearest(name, names, count);
    if (nearest)
        error_set(err, ERROR_INPUT, "unknown flag --%.*s; did you mean --%s?", (int)name.len,
                  name.at, nearest);
    else if (!found)
        error_set(err, ERROR_INPUT, "unknown flag --%.*s; see llmdyno %s --help", (int)name.len,
                  name.at, table->command);
    free(names);
    return found;
}

static bool apply(const struct option *option, const char *text, void *target, struct error *err) {
    if (option->parse(text, (char *)target + option->offset, err))
        return true;
    return strlen(text) > 60 ? fail_within(err, "--%s", option->name)
                             : fail_within(err, "--%s '%s'", option->name, text);
}

static void remember(struct arguments *arguments, const struct option *option, const char *text) {
    json_t *value = json_string_nocheck(text); /* it is cleaned when it is saved */
    if (option->parse != parse_texts) {
        json_object_set_new(arguments->given, option->name, value);
        return;
    }
    if (!options_given(arguments, option->name))
        json_object_set_new(arguments->given, option->name, json_array());
    json_array_append_new(json_object_get(arguments->given, option->name), value);
}

static bool parse_flag(const struct option_table *table, char *const **words, void *target,
                       struct arguments *arguments, struct error *err) {
    struct span attached = span_after(span_of(**words), 2), name;
    span_split(&attached, "=", &name);
    const struct option *option = find(table, name, err);
    if (!option)
        return false;
    const char *text = attached.at ? attached.at : option->value ? *++*words : "true";
    if (!text || (!attached.at && span_starts(span_of(text), "--")))
        return fail(err, "--%s needs a value: --%s %s", option->name, option->name, option->value);
    remember(arguments, option, text);
    return apply(option, text, target, err);
}

bool options_parse(const struct option_table *table, char *const *words, void *target,
                   struct arguments *arguments, struct error *err) {
    *arguments = (struct arguments){.given = json_object()};
    secrets_find_in_words(words); /* before any can appear in a message */
    for (const struct option *row = table->rows; row < table->rows + table->count; row++)
        if (row->fallback && options_has(table, row) && !apply(row, row->fallback, target, err))
            return false;
    for (; *words && !arguments->rest && !arguments->wants_help; words++) {
        if (!strcmp(*words, "--"))
            arguments->rest = words + 1;
        else if (!strcmp(*words, "--help") || !strcmp(*words, "-h"))
            arguments->wants_help = true;
        else if (!span_starts(span_of(*words), "--") && table->operand && !arguments->operand)
            arguments->operand = *words;
        else if (!span_starts(span_of(*words), "--"))
            return fail(err,
                        "unexpected '%s'; flags start with --, and a command goes after a lone --",
                        *words);
        else if (!parse_flag(table, &words, target, arguments, err))
            return false;
    }
    return !table->operand || arguments->operand || arguments->wants_help ||
           fail(err, "%s needs %s; see llmdyno %s --help", table->command, table->operand,
                table->command);
}
