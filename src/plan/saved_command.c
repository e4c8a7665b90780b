#include "plan/saved_command.h"

#include "base/json.h"
#include "base/secrets.h"
#include "plan/combinations.h"
#include "store/command_file.h"

/* Only `text` is masked, so that a secret such as "token" cannot spoil a flag's name. */
static void add_word(json_t *list, const char *flag, const char *text) {
    struct buf word = {0};
    if (flag)
        buf_printf(&word, "--%s=", flag);
    secrets_mask(&word, span_of(text));
    json_t *exact = json_string(buf_text(&word));
    json_array_append_new(list, exact ? exact : text_to_json(word.at));
    buf_fini(&word);
}

void saved_command_write(const struct arguments *arguments, struct buf *out) {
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

bool saved_command_restore(const struct option_table *table, const char *folder,
                           struct arguments *arguments, struct text_store *words,
                           struct error *err) {
    struct arguments first = {0};
    if (settings_find(&arguments->settings, "out"))
        return fail(err, "--resume goes on in the run's own folder; leave out --out");
    bool ok =
        command_file_read(folder, words, err) && options_scan(table, words->items, &first, err);
    if (ok) {
        struct settings both = settings_overlaid(table, &first.settings, &arguments->settings);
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
