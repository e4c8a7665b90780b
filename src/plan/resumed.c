#include "plan/resumed.h"

#include "base/json.h"
#include "base/secrets.h"
#include "plan/combinations.h"

void resumed_write_words(char *const *words, struct buf *out) {
    json_t *list = json_array();
    for (struct buf masked = {0}; *words; words++, buf_fini(&masked)) {
        secrets_mask(&masked, span_of(*words), false);
        json_t *exact = json_string(buf_text(&masked));
        json_array_append_new(list, exact ? exact : text_to_json(*words));
    }
    json_add_text(out, list, 0);
    buf_add_text(out, "\n");
}

static bool read_words(const char *folder, struct text_store *words, struct error *err) {
    char *path = format_text("%s/" COMMAND_FILE, folder);
    json_t *list = json_load_file(path, 0, NULL);
    free(path);
    bool ok = json_array_size(list);
    for (size_t i = 0; ok && i < json_array_size(list); i++)
        if ((ok = json_is_string(json_array_get(list, i))))
            text_store_keep(words, copy_text(json_string_value(json_array_get(list, i))));
    text_store_keep(words, NULL);
    json_decref(list);
    return ok ||
           fail(
               err,
               "%s has no sound " COMMAND_FILE
               "; only llmdyno run can be resumed, and for several cases it takes the outer folder",
               folder);
}

static bool check_secrets(const struct arguments *arguments, struct error *err) {
    for (size_t i = 0; i < arguments->settings.count; i++)
        if (strstr(arguments->settings.items[i].text, SECRET_MASK))
            return fail(err, "--%s held a secret, which was not saved; give that flag again",
                        arguments->settings.items[i].option->name);
    for (char *const *word = arguments->rest; word && *word; word++)
        if (strstr(*word, SECRET_MASK))
            return fail(
                err,
                "the server's command held a secret, which was not saved; give it again after --");
    return true;
}

bool resumed_take(const struct option_table *table, const char *folder, struct arguments *arguments,
                  struct text_store *words, struct error *err) {
    struct arguments first = {0};
    if (settings_find(&arguments->settings, "out"))
        return fail(err, "--resume goes on in the run's own folder; leave out --out");
    bool ok = read_words(folder, words, err) && options_scan(table, words->items, &first, err);
    if (ok) {
        struct settings both = settings_overlaid(&first.settings, &arguments->settings);
        free(arguments->settings.items);
        arguments->settings = both;
        APPEND(arguments->settings.items, arguments->settings.count) =
            (struct setting){options_find(table, span_of("out"), NULL), .text = folder};
        if (!arguments->operands.count && first.operands.count)
            APPEND(arguments->operands.items, arguments->operands.count) = first.operands.items[0];
        arguments->rest = arguments->rest ? arguments->rest : first.rest;
    }
    arguments_fini(&first);
    return ok && check_secrets(arguments, err);
}
