/* A YAML file as a tree that knows its lines. */
#pragma once

#include <stddef.h>

#include "base/error.h"

enum yaml_kind { YAML_SCALAR, YAML_LIST, YAML_MAPPING };

struct yaml_node {
    enum yaml_kind kind;
    int line;
    char *text;            /* of a scalar */
    bool quoted;           /* and so not a number, boolean or null */
    struct yaml_node *key; /* set in the values of a mapping; always a scalar */
    struct yaml_node *items;
    size_t count;
};

/* Aliases and merge keys are resolved. The caller frees the tree, whatever this returns. */
bool yaml_read(struct yaml_node *root, const char *path, struct error *err);
/* A mapping's value, or NULL. */
const struct yaml_node *yaml_get(const struct yaml_node *mapping, const char *key);
bool yaml_is_null(const struct yaml_node *node);
void yaml_fini(struct yaml_node *node);
