/* ${NAME} and ${NAME:-default} in a plan. A value is only ever text: it is not split, and no shell
 * reads it. */
#pragma once

#include <stdint.h>

#include "base/lists.h"
#include "base/memory.h"
#include "plan/yaml.h"

struct variables {
    struct text_list varied, environment; /* NAME=VALUE entries; getenv() is tried last */
    uint64_t varied_used;                 /* one bit per entry of `varied` */
    bool only_varied;         /* for a command line: any other ${NAME} is left as it is */
    struct text_store *texts; /* keeps the results */
};

/* Each returns NULL or false if a variable is not set. */
char *variables_fill(struct variables *variables, const char *text, struct error *err);
/* A mapping as JSON text. */
char *variables_fill_json(struct variables *variables, const struct yaml_node *mapping,
                          struct error *err);
/* Adds a command's words, from a list of them or from one line with a shell's quotes. */
bool variables_fill_command(struct variables *variables, const struct yaml_node *command,
                            struct text_list *words, struct error *err);
/* The length of the variable's name that `text` starts with. */
size_t variable_name_length(const char *text);
