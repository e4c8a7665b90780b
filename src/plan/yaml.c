#include "plan/yaml.h"

#include <errno.h>
#include <strings.h>
#include <yaml.h>

#include "base/files.h"
#include "base/memory.h"

enum { MAX_FILE_BYTES = 1 << 20, MAX_DEPTH = 32, MAX_NODES = 20000, MAX_TEXT_BYTES = 16 << 20 };

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct yaml_node anchors; /* a mapping */
    size_t nodes, text_bytes; /* with aliases expanded */
    int line;
    struct error *err;
};

void yaml_fini(struct yaml_node *node) {
    for (size_t i = 0; i < node->count; i++)
        yaml_fini(&node->items[i]);
    if (node->key)
        yaml_fini(node->key);
    free(node->key);
    free(node->items);
    free(node->text);
}

const struct yaml_node *yaml_get(const struct yaml_node *mapping, const char *key) {
    for (size_t i = mapping->kind == YAML_MAPPING ? mapping->count : 0; i--;)
        if (!strcmp(mapping->items[i].key->text, key))
            return &mapping->items[i];
    return NULL;
}

bool yaml_is_null(const struct yaml_node *node) {
    return node->kind == YAML_SCALAR && !node->quoted &&
           (!*node->text || !strcmp(node->text, "~") || !strcasecmp(node->text, "null"));
}

static bool next_event(struct reader *reader) {
    const yaml_parser_t *parser = &reader->parser;
    yaml_event_delete(&reader->event);
    bool ok = yaml_parser_parse(&reader->parser, &reader->event);
    reader->line = 1 + (int)(ok ? reader->event.start_mark : parser->problem_mark).line;
    if (!ok && parser->error == YAML_READER_ERROR)
        return fail(reader->err, "%s at byte %zu; save the file as UTF-8", parser->problem,
                    parser->problem_offset);
    return ok || fail(reader->err,
                      "this is not YAML: %s; indent with spaces, and quote a value that holds \": "
                      "\", or ${...} inside brackets",
                      parser->problem);
}

static bool count_node(struct reader *reader, const char *text, int depth) {
    reader->text_bytes += text ? strlen(text) : 0;
    if (depth > MAX_DEPTH)
        return fail(reader->err, "the nesting is over the limit of %d levels", MAX_DEPTH);
    return (++reader->nodes <= MAX_NODES && reader->text_bytes <= MAX_TEXT_BYTES) ||
           fail(reader->err, "with its aliases, the file is over the limit of %d values or 16 MiB",
                MAX_NODES);
}

static struct yaml_node *add_item(struct yaml_node *parent, const char *key, int line) {
    struct yaml_node *item = &APPEND(parent->items, parent->count);
    *item = (struct yaml_node){.key = key ? alloc_zeroed(1, sizeof *item->key) : NULL};
    if (key)
        *item->key = (struct yaml_node){.text = copy_text(key), .line = line};
    return item;
}

static bool copy_node(struct reader *reader, struct yaml_node *to, const struct yaml_node *from,
                      int depth) {
    *to = (struct yaml_node){.kind = from->kind,
                             .line = from->line,
                             .text = from->text ? copy_text(from->text) : NULL,
                             .quoted = from->quoted,
                             .key = to->key};
    bool ok = count_node(reader, from->text, depth);
    for (size_t i = 0; ok && i < from->count; i++) {
        const struct yaml_node *item = &from->items[i], *key = item->key;
        ok = copy_node(reader, add_item(to, key ? key->text : NULL, key ? key->line : 0), item,
                       depth + 1);
    }
    return ok;
}

/* The mapping's own keys win over those that "<<" brings in. */
static bool merge(struct reader *reader, struct yaml_node *mapping, const struct yaml_node *from,
                  int depth) {
    bool ok = from->kind != YAML_SCALAR || fail(reader->err, "<< needs a mapping to merge");
    for (size_t i = 0; ok && i < from->count; i++) {
        const struct yaml_node *item = &from->items[i];
        if (from->kind == YAML_LIST)
            ok = merge(reader, mapping, item, depth);
        else if (!yaml_get(mapping, item->key->text))
            ok =
                copy_node(reader, add_item(mapping, item->key->text, item->key->line), item, depth);
    }
    return ok;
}

static bool read_node(struct reader *reader, struct yaml_node *node, int depth);

/* The current event is the key. The values of "<<" go to `merged`. */
static bool read_member(struct reader *reader, struct yaml_node *mapping, struct yaml_node *merged,
                        int depth) {
    if (reader->event.type != YAML_SCALAR_EVENT)
        return fail(reader->err, "a key must be a plain name");
    const char *key = (const char *)reader->event.data.scalar.value;
    const struct yaml_node *twin = yaml_get(mapping, key);
    if (twin)
        return fail(reader->err, "%.60s is also on line %d; keep one", key, twin->key->line);
    struct yaml_node *value =
        strcmp(key, "<<") ? add_item(mapping, key, reader->line) : add_item(merged, NULL, 0);
    return next_event(reader) && read_node(reader, value, depth + 1);
}

static bool read_mapping(struct reader *reader, struct yaml_node *mapping, int depth) {
    struct yaml_node merged = {.kind = YAML_LIST};
    bool ok = next_event(reader);
    while (ok && reader->event.type != YAML_MAPPING_END_EVENT)
        ok = read_member(reader, mapping, &merged, depth) && next_event(reader);
    ok = ok && merge(reader, mapping, &merged, depth + 1);
    yaml_fini(&merged);
    return ok;
}

static bool read_list(struct reader *reader, struct yaml_node *list, int depth) {
    while (next_event(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (!read_node(reader, add_item(list, NULL, 0), depth + 1))
            break;
    }
    return false;
}

/* The node begins with the current event. */
static bool read_node(struct reader *reader, struct yaml_node *node, int depth) {
    const yaml_event_t *event = &reader->event;
    const yaml_char_t *anchor;
    if (event->type == YAML_ALIAS_EVENT) {
        const char *name = (const char *)event->data.alias.anchor;
        const struct yaml_node *original = yaml_get(&reader->anchors, name);
        return original ? copy_node(reader, node, original, depth)
                        : fail(reader->err, "no anchor &%.60s comes before this", name);
    }
    node->line = reader->line;
    if (event->type == YAML_SCALAR_EVENT) {
        node->text = copy_text((const char *)event->data.scalar.value);
        node->quoted = event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
        anchor = event->data.scalar.anchor;
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        node->kind = YAML_LIST;
        anchor = event->data.sequence_start.anchor;
    } else {
        node->kind = YAML_MAPPING;
        anchor = event->data.mapping_start.anchor;
    }
    char *name = anchor ? copy_text((const char *)anchor) : NULL;
    bool ok = count_node(reader, node->text, depth) &&
              (node->kind != YAML_LIST || read_list(reader, node, depth)) &&
              (node->kind != YAML_MAPPING || read_mapping(reader, node, depth)) &&
              (!name || copy_node(reader, add_item(&reader->anchors, name, 0), node, 0));
    free(name);
    return ok;
}

static bool read_documents(struct reader *reader, struct yaml_node *root) {
    while (next_event(reader)) {
        yaml_event_type_t type = reader->event.type;
        bool is_empty = type == YAML_SCALAR_EVENT && !reader->event.data.scalar.length;
        if (type == YAML_STREAM_END_EVENT)
            return root->line || fail(reader->err, "the file is empty");
        if (type < YAML_ALIAS_EVENT || is_empty)
            continue;
        if (root->line)
            return fail(reader->err, "a second document begins; put several plans under cases:");
        if (!read_node(reader, root, 0))
            break;
    }
    return false;
}

bool yaml_read(struct yaml_node *root, const char *path, struct error *err) {
    *root = (struct yaml_node){0};
    struct buf text = {0};
    bool ok = files_read(path, 0, MAX_FILE_BYTES + 1, &text) ||
              fail(err, "cannot read %s: %s", path, strerror(errno));
    if (ok && text.len > MAX_FILE_BYTES)
        ok = fail(err, "%s is over the limit of 1 MiB; is this a plan file?", path);
    if (ok) {
        struct reader reader = {.anchors.kind = YAML_MAPPING, .err = err};
        yaml_parser_initialize(&reader.parser);
        yaml_parser_set_input_string(&reader.parser, (unsigned char *)buf_text(&text), text.len);
        ok = read_documents(&reader, root) || fail_within(err, "%s, line %d", path, reader.line);
        yaml_event_delete(&reader.event);
        yaml_parser_delete(&reader.parser);
        yaml_fini(&reader.anchors);
    }
    buf_fini(&text);
    return ok;
}
