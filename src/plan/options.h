/* An option is declared once. Its row drives the flag, the plan file's key, the help, the reference
 * and the saved plan. */
#pragma once

#include "plan/values.h"

struct option {
    const char *name;  /* without its dashes; NULL makes the row a heading */
    const char *value; /* what it takes, for the help; NULL for a switch; "[a|b]" if optional */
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
    const char *operands; /* describes the words that are no flags */
    size_t fewest_operands, most_operands;
    bool operands_are_names; /* and not files, for completion */
};

/* One value for one option, not yet parsed. */
struct setting {
    const struct option *option;
    const char *text;
    const struct yaml_node *mapping; /* in place of the text, for JSON written as YAML */
    const char *file;                /* NULL for a flag */
    int line;
};

struct settings {
    struct setting *items;
    size_t count;
};

struct arguments {
    struct settings settings;
    struct text_list operands;
    char *const *rest; /* the words after "--", or NULL */
    bool wants_help, wants_all_help;
};

/* Sorts a command line's words. The arguments borrow them. */
bool options_scan(const struct option_table *table, char *const *words, struct arguments *arguments,
                  struct error *err);
/* Fills `target` with the defaults and then the settings. */
bool options_apply(const struct option_table *table, const struct settings *settings, void *target,
                   struct error *err);
void arguments_fini(struct arguments *arguments);

bool options_has(const struct option_table *table, const struct option *option);
/* The command's next row, heading or option. NULL asks for the first, and follows the last. */
const struct option *options_next(const struct option_table *table, const struct option *row);
/* NULL if there is none, and then `nearest` is the best name for a misspelt one, or NULL. */
const struct option *options_find(const struct option_table *table, struct span name,
                                  const char **nearest);

/* The last setting of an option, or NULL. */
const struct setting *settings_find(const struct settings *settings, const char *name);
/* Puts the flag, or the file, line and key, before the message. Returns false. */
bool setting_blame(const struct setting *setting, struct error *err);
