/* An option is declared once. Its row drives the flag, the help, the reference and the saved plan.
 */
#pragma once

#include "plan/values.h"

struct option {
    const char *name;  /* without its dashes; NULL makes the row a heading */
    const char *value; /* what it takes, for the help; NULL for a switch */
    value_parser *parse;
    size_t offset;        /* of its field */
    const char *fallback; /* parsed like a given value, or NULL */
    const char *help;
    unsigned only_for; /* a mask of the commands that take it; 0 for those of its heading, or all */
};

struct option_table {
    const char *command;
    unsigned command_bit;
    const struct option *rows;
    size_t count;
    const char *operand; /* describes the one word that is no flag, if the command needs one */
};

struct arguments {
    json_t *given; /* by option name: its text, or a list of texts */
    const char *operand;
    char *const *rest; /* the words after "--", or NULL */
    bool wants_help;
};

bool options_parse(const struct option_table *table, char *const *words, void *target,
                   struct arguments *arguments, struct error *err);
bool options_has(const struct option_table *table, const struct option *option);
bool options_given(const struct arguments *arguments, const char *name);
/* The best of `count` names for a misspelt one, or NULL if none is near. */
const char *options_nearest(struct span wrong, const char *const *names, size_t count);
