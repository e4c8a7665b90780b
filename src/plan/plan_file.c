#include "plan/plan_file.h"

#include <ctype.h>

#include "base/console.h"
#include "base/spelling.h"
#include "plan/combinations.h"

void plan_file_add(struct plan_file *file, struct settings *settings, const struct option *option,
                   char *text, int line) {
    APPEND(settings->items, settings->count) = (struct setting){
        option, text_store_keep(&file->texts, text), .file = file->path, .line = line};
}

/* Appends the item's value, after its key and `mark` if it has a key. */
static bool add_item_text(const struct plan_file *file, const struct yaml_node *item,
                          const char *mark, struct buf *out, struct error *err) {
    if (item->key)
        buf_printf(out, "%s%s", item->key->text, mark);
    if (item->kind == YAML_SCALAR) {
        buf_add_text(out, item->text);
        return true;
    }
    /* Only two nestings make sense: "- Name: value" in a list of headers, which YAML reads as a
     * mapping, and "NAME: [a, b]" under vary. */
    bool ok = (item->count && (item->kind == YAML_LIST) == (item->key != NULL)) ||
              fail_at(file, item->line, err, "a plain value is needed here");
    for (size_t i = 0; ok && i < item->count; i++) {
        buf_add_text(out, i ? "," : "");
        ok = add_item_text(file, &item->items[i], mark, out, err);
    }
    return ok;
}

char *plan_file_join(const struct plan_file *file, const struct yaml_node *value,
                     struct error *err) {
    struct buf text = {0};
    buf_add_text(&text, value->kind == YAML_SCALAR ? value->text : "");
    for (size_t i = 0; i < value->count; i++) {
        buf_add_text(&text, i ? "," : "");
        if (!add_item_text(file, &value->items[i], "=", &text, err)) {
            buf_fini(&text);
            return NULL;
        }
    }
    return buf_text(&text);
}

static bool add_value(struct plan_file *file, struct settings *settings,
                      const struct option *option, const struct yaml_node *value,
                      struct error *err) {
    int line = value->key->line;
    if (yaml_is_null(value))
        return fail_at(file, line, err, "%s needs a value", option->name);
    if (option->type->form == VALUE_JSON && value->kind == YAML_MAPPING) {
        APPEND(settings->items, settings->count) =
            (struct setting){option, .mapping = value, .file = file->path, .line = line};
        return true;
    }
    if (option->type->form != VALUE_REPEATED || value->kind == YAML_SCALAR) {
        char *text = plan_file_join(file, value, err);
        if (text)
            plan_file_add(file, settings, option, text, line);
        return text;
    }
    bool ok = true;
    for (size_t i = 0; ok && i < value->count; i++) {
        struct buf text = {0};
        ok = add_item_text(file, &value->items[i], strcmp(option->name, "header") ? "=" : ": ",
                           &text, err);
        plan_file_add(file, settings, option, buf_text(&text), value->items[i].line);
    }
    return ok;
}

const char *plan_file_plain_key(struct text_store *texts, const char *key) {
    char *plain = text_store_keep(texts, copy_text(key + strspn(key, "-")));
    for (char *at = plain; *at; at++)
        *at = (char)(*at == '_' || *at == ' ' ? '-' : tolower((unsigned char)*at));
    return plain;
}

static bool refuse_key(const struct plan_file *file, const struct yaml_node *key,
                       const char *nearest, struct error *err) {
    const char *own = spelling_nearest(span_of(key->text), (const char *[]){"command", "cases"}, 2);
    /* An option's name is the better guess only if it begins more like the key. */
    bool prefers_option =
        own && nearest &&
        (!strncmp(nearest, key->text, 4) || (nearest[0] == key->text[0] && own[0] != key->text[0]));
    if (own && !prefers_option)
        nearest = own;
    if (nearest)
        return fail_at(file, key->line, err, "unknown key %.60s; did you mean %s?", key->text,
                       nearest);
    return fail_at(file, key->line, err,
                   "unknown key %.60s; the keys are command, cases and the flags of llmdyno %s",
                   key->text, file->table->command);
}

/* `cases` is NULL within a case. */
static bool read_layer(struct plan_file *file, const struct yaml_node *mapping,
                       struct plan_case *layer, const struct yaml_node **cases, struct error *err) {
    if (mapping->kind != YAML_MAPPING && (cases || !yaml_is_null(mapping)))
        return fail_at(file, mapping->line, err,
                       "give lines of key: value, such as url: http://...");
    for (size_t i = 0; i < mapping->count; i++) {
        const struct yaml_node *value = &mapping->items[i];
        const char *key = plan_file_plain_key(&file->texts, value->key->text), *nearest = NULL;
        const struct option *option = options_find(file->table, span_of(key), &nearest);
        const struct setting *twin = option ? settings_find(&layer->settings, key) : NULL;
        if (twin)
            return fail_at(file, value->key->line, err, "%s is also on line %d; keep one", key,
                           twin->line);
        if (!strcmp(key, "command"))
            layer->command = value;
        else if (!strcmp(key, "cases") && cases)
            *cases = value;
        else if (!strcmp(key, "cases") || !strcmp(key, "case") || (!cases && !strcmp(key, "out")))
            return fail_at(
                file, value->key->line, err,
                "%s cannot stand here; the cases go under a top-level cases:, and share one out:",
                key);
        else if (!option && options_pass_over(file->table, span_of(key)))
            console_say("%s, line %d: %s has no use for %s, and leaves it out", file->path,
                        value->key->line, file->table->command, key);
        else if (!option)
            return refuse_key(file, value->key, nearest, err);
        else if (!add_value(file, &layer->settings, option, value, err))
            return false;
    }
    return true;
}

static bool is_fit_name(const char *name) {
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length && name[length] && strchr("._-", name[length])))
        length++;
    return length && length <= 64 && !name[length];
}

static bool read_case(struct plan_file *file, const struct yaml_node *node,
                      const struct plan_case *shared, struct error *err) {
    if (!is_fit_name(node->key->text))
        return fail_at(file, node->key->line, err,
                       "a case's name is also a folder's; use up to 64 letters, digits, dots, "
                       "hyphens and underscores");
    struct plan_case own = {.command = shared->command};
    bool ok = read_layer(file, node, &own, NULL, err);
    APPEND(file->cases, file->case_count) = (struct plan_case){
        node->key->text, settings_overlaid(file->table, &shared->settings, &own.settings),
        own.command};
    free(own.settings.items);
    return ok;
}

bool plan_file_init(struct plan_file *file, const char *path, const struct option_table *table,
                    const struct plan_translator *translator, struct error *err) {
    *file = (struct plan_file){.path = path, .table = table};
    if (!yaml_read(&file->root, path, err))
        return false;
    struct plan_case shared = {0};
    const struct yaml_node *cases = NULL;
    file->is_translated = translator && translator->recognises(&file->root);
    bool ok = file->is_translated ? translator->read(file, &shared.settings, err)
                                  : read_layer(file, &file->root, &shared, &cases, err);
    if (!cases) {
        APPEND(file->cases, file->case_count) = shared;
        return ok;
    }
    if (ok && (cases->kind != YAML_MAPPING || !cases->count))
        ok = fail_at(file, cases->key->line, err,
                     "give each case as NAME: with its keys indented beneath");
    for (size_t i = 0; ok && i < cases->count; i++)
        ok = read_case(file, &cases->items[i], &shared, err);
    free(shared.settings.items);
    return ok;
}

void plan_file_fini(struct plan_file *file) {
    for (size_t i = 0; i < file->case_count; i++)
        free(file->cases[i].settings.items);
    free(file->cases);
    text_store_fini(&file->texts);
    yaml_fini(&file->root);
}
