#include "plan/saved_command.h"

#include <unistd.h>

#include "base/files.h"
#include "base/json.h"
#include "base/secrets.h"
#include "plan/combinations.h"

/* Only `text` is masked, so that a key such as "token" spoils no flag's name. */
static void add_word(json_t *list, const char *flag, const char *text) {
    struct buf word = {0};
    if (flag)
        buf_printf(&word, "--%s=", flag);
    secrets_mask(&word, span_of(text));
    json_t *exact = json_string(buf_text(&word));
    json_array_append_new(list, exact ? exact : text_to_json(word.at));
    buf_fini(&word);
}

void resumed_write_words(const struct arguments *arguments, struct buf *out) {
    json_t *list = json_array();
    for (size_t i = 0; i < arguments->operands.count; i++)
        add_word(list, NULL, arguments->operands.items[i]);
    for (size_t i = 0; i < arguments->settings.count; i++) {
        const struct setting *setting = &arguments->settings.items[i];
        const char *name = setting->option->name;
        if (strcmp(name, "out") != 0 && strcmp(name, "resume") != 0)
            add_word(list, name, setting->text);
    }
    for (char *const *word = arguments->rest; word && *word; word++) {
        if (word == arguments->rest)
            add_word(list, NULL, "--");
        char *masked = secrets_masked_word(*word);
        add_word(list, NULL, masked);
        free(masked);
    }
    json_add_text(out, list, 0);
    buf_add_text(out, "\n");
}

static bool refuse_folder(const char *folder, struct error *err) {
    char *result = format_text("%s/result.json", folder),
         *command = format_text("%s/" COMMAND_FILE, folder);
    bool has_result = !access(result, F_OK), has_command = !access(command, F_OK);
    free(result);
    free(command);
    if (!files_is_folder(folder))
        return fail(err, "--resume: %s is no folder; name the one that llmdyno run wrote", folder);
    if (has_command)
        return fail(err, "%s/" COMMAND_FILE " is damaged; restore the file", folder);
    if (has_result)
        return fail(
            err,
            "%s has no " COMMAND_FILE
            "; only llmdyno run can be resumed, and for several cases it takes the outer folder",
            folder);
    return fail(err,
                "%s holds no run to go on with; if that was stopped before its first point, give "
                "its command again",
                folder);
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
    return ok || refuse_folder(folder, err);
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
