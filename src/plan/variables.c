#include "plan/variables.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>

#include "base/buf.h"

size_t variable_name_length(const char *text) {
    size_t length = 0;
    while (isalpha((unsigned char)text[length]) || text[length] == '_' ||
           (length && isdigit((unsigned char)text[length])))
        length++;
    return length;
}

/* The place of the last entry for `name`, or -1. */
static ptrdiff_t index_of(const struct text_list *list, struct span name) {
    for (size_t i = list->count; i--;)
        if (!strncmp(list->items[i], name.at, name.len) && list->items[i][name.len] == '=')
            return (ptrdiff_t)i;
    return -1;
}

static const char *value_of(struct variables *variables, struct span name) {
    ptrdiff_t index = index_of(&variables->varied, name);
    if (index >= 0) {
        variables->varied_used |= UINT64_C(1) << index;
        return variables->varied.items[index] + name.len + 1;
    }
    if (variables->only_varied)
        return NULL;
    index = index_of(&variables->environment, name);
    return index >= 0 ? variables->environment.items[index] + name.len + 1
                      : getenv(text_store_keep(variables->texts, span_copy(name)));
}

/* Appends one character or one variable's value, and moves past it. */
static bool take(struct variables *variables, const char **at, struct buf *out, struct error *err) {
    bool escaped = !variables->only_varied && !strncmp(*at, "$${", 3);
    if (escaped || strncmp(*at, "${", 2) != 0) {
        buf_add(out, (struct span){*at, 1});
        *at += escaped ? 2 : 1;
        return true;
    }
    struct span name = {*at + 2, variable_name_length(*at + 2)};
    const char *after = name.at + name.len, *end = strchr(after, '}');
    bool has_default = !strncmp(after, ":-", 2),
         is_sound = name.len && end && (end == after || has_default);
    const char *value = is_sound ? value_of(variables, name) : NULL;
    if (!value && variables->only_varied) {
        buf_add(out, (struct span){(*at)++, 1});
        return true;
    }
    if (!is_sound || memchr(after, '{', (size_t)(end - after)))
        return fail(err, "write a variable as ${NAME} or ${NAME:-default}, and a plain ${ as $${");
    if (!value && !has_default)
        return fail(
            err, "${%.*s} is not set; set it in the environment, or give a default as ${%.*s:-...}",
            (int)name.len, name.at, (int)name.len, name.at);
    buf_add(out, value && (*value || !has_default)
                     ? span_of(value)
                     : (struct span){after + 2, (size_t)(end - after - 2)});
    *at = end + 1;
    return true;
}

char *variables_fill(struct variables *variables, const char *text, struct error *err) {
    struct buf out = {0};
    bool ok = true;
    while (ok && *text)
        ok = take(variables, &text, &out, err);
    text_store_keep(variables->texts, buf_text(&out));
    return ok ? out.at : NULL;
}

static json_t *scalar_to_json(const struct yaml_node *node, const char *text) {
    if (node->quoted)
        return json_string_nocheck(text);
    if (yaml_is_null(node))
        return json_null();
    if (!strcasecmp(text, "true") || !strcasecmp(text, "false"))
        return json_boolean(!strcasecmp(text, "true"));
    json_t *number = json_loads(text, JSON_DECODE_ANY, NULL);
    if (json_is_number(number))
        return number;
    json_decref(number);
    return json_string_nocheck(text);
}

static json_t *node_to_json(struct variables *variables, const struct yaml_node *node,
                            struct error *err) {
    if (node->kind == YAML_SCALAR) {
        const char *text = variables_fill(variables, node->text, err);
        return text ? scalar_to_json(node, text) : NULL;
    }
    json_t *json = node->kind == YAML_LIST ? json_array() : json_object();
    for (size_t i = 0; i < node->count; i++) {
        const struct yaml_node *item = &node->items[i];
        const char *key = item->key ? variables_fill(variables, item->key->text, err) : "";
        json_t *value = key ? node_to_json(variables, item, err) : NULL;
        if (item->key ? json_object_set_new(json, key, value)
                      : json_array_append_new(json, value)) {
            json_decref(json);
            return NULL;
        }
    }
    return json;
}

char *variables_fill_json(struct variables *variables, const struct yaml_node *mapping,
                          struct error *err) {
    json_t *json = node_to_json(variables, mapping, err);
    if (!json)
        return NULL;
    char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(json);
    if (!text)
        error_set(err, ERROR_INPUT, "a variable's value is not UTF-8");
    return text ? text_store_keep(variables->texts, text) : NULL;
}

static const char *skip_blanks(const char *at) {
    while (isspace((unsigned char)*at) || (*at == '\\' && isspace((unsigned char)at[1])))
        at++;
    return at;
}

static bool take_word(struct variables *variables, const char **at, struct text_list *words,
                      struct error *err) {
    struct buf word = {0};
    char quote = 0;
    bool ok = true, was_quoted = false;
    while (ok && **at && (quote || skip_blanks(*at) == *at)) {
        char next = **at;
        if (quote ? next == quote : next == '"' || next == '\'') {
            quote = (char)(quote ? 0 : next);
            was_quoted = true;
            ++*at;
        } else if (next == '\\' && (*at)[1] &&
                   (!quote || (quote == '"' && strchr("\"\\", (*at)[1])))) {
            buf_add(&word, (struct span){*at + 1, 1});
            *at += 2;
        } else if (!quote && (strchr("|&;<>`", next) || (next == '$' && !strchr("${", (*at)[1])))) {
            ok = fail(err,
                      "no shell reads the command, so %c would mean nothing; quote it, write a "
                      "variable as ${NAME}, or use sh -c '...'",
                      next);
        } else {
            ok = take(variables, at, &word, err);
        }
    }
    text_store_keep(variables->texts, buf_text(&word));
    if (word.len || was_quoted)
        APPEND(words->items, words->count) = word.at;
    return ok && (!quote || fail(err, "a %c is not closed", quote));
}

bool variables_fill_command(struct variables *variables, const struct yaml_node *command,
                            struct text_list *words, struct error *err) {
    bool ok = true;
    for (const char *at = skip_blanks(command->text ? command->text : ""); ok && *at;
         at = skip_blanks(at)) {
        if (*at == '#')
            at += strcspn(at, "\n");
        else
            ok = take_word(variables, &at, words, err);
    }
    for (size_t i = 0; ok && i < command->count; i++) {
        const struct yaml_node *item = &command->items[i];
        if (!item->text || item->key)
            return fail(err, "give the command as one line, or as a list of its words");
        char *word = variables_fill(variables, item->text, err);
        if (!word)
            return false;
        APPEND(words->items, words->count) = word;
    }
    if (ok && words->count && words->items[0][variable_name_length(words->items[0])] == '=')
        return fail(err, "no shell reads the command; put its variables under env:");
    return ok;
}
