#include "plan/combinations.h"

#include <ctype.h>

#include "base/memory.h"

static bool is_listed(const struct option *option, const char *names) {
    return names && span_is_among(span_of(option->name), names);
}

static bool are_rivals(const struct option *one, const struct option *other) {
    return is_listed(one, other->excludes) || is_listed(other, one->excludes);
}

static bool check_needs(const struct settings *settings, const struct option *option,
                        struct error *err) {
    for (size_t i = 0; i < settings->count; i++)
        if (is_listed(settings->items[i].option, option->needs))
            return true;
    int first = (int)strcspn(option->needs, " ");
    return fail(err, "--%s applies only with --%.*s%s%s; add that, or leave it out", option->name,
                first, option->needs, option->needs[first] ? " or --" : "",
                option->needs + first + (option->needs[first] != 0));
}

bool combinations_check_rivals(const struct settings *settings, struct error *err) {
    for (size_t i = 0; i < settings->count; i++) {
        const struct setting *setting = &settings->items[i];
        const struct option *option = setting->option;
        for (size_t j = i; j--;)
            if (are_rivals(option, settings->items[j].option))
                return fail(err, "--%s and --%s cannot go together; leave one out",
                            settings->items[j].option->name, option->name) ||
                       setting_locate(setting, err);
    }
    return true;
}

bool combinations_check(const struct settings *settings, struct error *err) {
    if (!combinations_check_rivals(settings, err))
        return false;
    for (const struct setting *setting = settings->items;
         setting < settings->items + settings->count; setting++)
        if (setting->option->needs && !check_needs(settings, setting->option, err))
            return setting_locate(setting, err);
    return true;
}

const struct setting *combinations_replacement(const struct settings *flags,
                                               const struct setting *flag) {
    const struct option *option = flag->option;
    if (!option->value || option->type->form == VALUE_REPEATED || option->traits & ACCUMULATES)
        return NULL;
    const struct setting *last = settings_find(flags, option->name);
    return strcmp(flag->text, last->text) ? last : NULL;
}

static const char *how_to_give_once(const struct option *option) {
    if (strstr(option->value, ",..."))
        return ", with commas between its values";
    if (option->type->form == VALUE_JSON)
        return ", with all of its fields";
    return option->type->form == VALUE_PATH ? ", or use --vary for several" : "";
}

bool combinations_check_replaced(const struct settings *flags, struct error *err) {
    for (const struct setting *flag = flags->items; flag < flags->items + flags->count; flag++) {
        const struct option *option = flag->option;
        enum value_form form = option->type->form;
        /* Scripts override a number by giving it again, but two single loads are more likely meant
         * as a sweep. */
        bool is_number =
            form != VALUE_PATH && form != VALUE_TEXT && isdigit((unsigned char)*flag->text);
        bool is_sweep = option->traits & OFTEN_SWEPT && !strchr(flag->text, ',');
        if (combinations_replacement(flags, flag) && (!is_number || is_sweep))
            return fail(
                err, "--%s is given twice, and the second would replace the first; give it once%s",
                option->name, how_to_give_once(option));
    }
    return true;
}

static bool displaces(const struct option_table *table, const struct setting *upper,
                      const struct setting *lower) {
    const struct option *option = lower->option;
    /* In a list, an entry replaces the one with the same name before its ":" or "=". */
    if (upper->option == option)
        return option->type->form != VALUE_REPEATED ||
               !strncasecmp(upper->text, lower->text, strcspn(upper->text, ":=") + 1);
    if (option->traits & NEVER_DISPLACED)
        return false;
    bool loses_its_need = option->needs && !is_listed(upper->option, option->needs);
    for (struct span rest = span_of(option->needs ? option->needs : ""), name;
         loses_its_need && span_split(&rest, " ", &name);) {
        const struct option *needed = options_find(table, name, NULL);
        loses_its_need = needed && are_rivals(upper->option, needed);
    }
    return is_listed(upper->option, option->displaced_by) || are_rivals(upper->option, option) ||
           loses_its_need;
}

struct settings settings_overlaid(const struct option_table *table, const struct settings *under,
                                  const struct settings *over) {
    struct settings both = {0};
    for (size_t i = 0; i < under->count; i++) {
        bool stays = true;
        for (size_t j = 0; j < over->count; j++)
            stays &= !displaces(table, &over->items[j], &under->items[i]);
        if (stays)
            APPEND(both.items, both.count) = under->items[i];
    }
    for (size_t i = 0; i < over->count; i++)
        APPEND(both.items, both.count) = over->items[i];
    return both;
}
