/* An option is declared once. Its row drives the flag, the plan file's key, the checks, the help,
 * the saved plan, the fingerprint and the rules for resuming. A row that says nothing more than its
 * help is the safe kind: runs that differ in it are not comparable, and a resume may not change it.
 */
#pragma once

#include "base/memory.h"
#include "plan/values.h"

enum option_trait {
    NOT_COMPARED = 1 << 0,   /* it stays out of the fingerprint */
    RESUMES_FREELY = 1 << 1, /* a resume may change it */
    RESUMES_IF_ALLOWED =
        1 << 2,                /* the same, if --allow-different names it, as on another machine */
    NOT_REPEATED = 1 << 3,     /* it is left out of the command line that repeats a run */
    SAVED_AS_SETTLED = 1 << 4, /* the saved plan has the value that was used, not the text given */
    NEVER_DISPLACED =
        1 << 5, /* a conflicting flag is an error, and does not replace a plan file's value */
    ACCUMULATES = 1 << 6,     /* a second flag adds to the first */
    OFTEN_SWEPT = 1 << 7,     /* a second single value is refused, as a mistaken sweep */
    KEEPS_VARIABLES = 1 << 8, /* a shell will fill in its ${NAME}, so we do not */
};

struct option {
    const char *name;  /* without its dashes; NULL makes the row a heading */
    const char *value; /* what it takes, for the help; NULL for a switch; "[a|b]" if optional */
    const struct value_type *type;
    size_t offset;        /* of its field */
    const char *fallback; /* parsed like a given value, or NULL */
    const char *help;
    const char *ab_help, *tune_help; /* each takes its place for that command, unless it is NULL */
    unsigned only_for; /* a mask of the commands that take it; 0 for those of its heading, or all */
    unsigned not_for;  /* those that do not take it all the same */
    unsigned traits;
    /* Its key in the fingerprint. Set only if stored_keys() or the run writes this value. With
     * NULL, as for a new flag, the key is its name with underscores, and its type prints the value.
     */
    const char *key;
    /* Other options' names, with spaces between. */
    const char *excludes;       /* one row of a pair says so, for both */
    const char *needs;          /* any one of them */
    const char *displaced_by;   /* when they override a plan file, as the options it excludes do */
    const char *default_unless; /* with any of these, the saved plan does not show `fallback` */
    const struct condition *misplaced; /* the state in which it makes no sense, and is refused */
    /* The state in which it has no effect. It is refused if that holds in every run of the command.
     */
    const struct condition *idle;
};

static inline const void *option_field(const struct option *option, const void *target) {
    return (const char *)target + option->offset;
}

static inline bool option_is_off(const struct option *option, const void *target) {
    return option->type->form == VALUE_SWITCH && !*(const bool *)option_field(option, target);
}

struct option_table {
    const char *command;
    unsigned command_bit;
    const struct option *rows;
    size_t count;
    const char *operands; /* describes the words that are not flags */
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
void options_free_fields(const struct option_table *table, void *target);
void arguments_fini(struct arguments *arguments);

/* The command's next row, heading or option. NULL asks for the first, and follows the last. */
const struct option *options_next(const struct option_table *table, const struct option *row);
/* NULL if there is no such option. Then `nearest`, if given, gets the likeliest name, or NULL. */
const struct option *options_find(const struct option_table *table, struct span name,
                                  const char **nearest);
/* Whether the option is one of `llmdyno run` that this command has no use for. */
bool options_pass_over(const struct option_table *table, struct span name);

/* Its key in the fingerprint. The caller frees it. */
char *option_key(const struct option *option);

/* A path in a plan file is relative to that file. */
void setting_place_path(struct setting *setting, struct text_store *texts);
/* The last setting of an option, or NULL. */
const struct setting *settings_find(const struct settings *settings, const char *name);
/* Puts the flag, or the file, line and key, before the message. Returns false. */
bool setting_blame(const struct setting *setting, struct error *err);
/* Puts only the file and line, if there are any, before the message. Returns false. */
bool setting_locate(const struct setting *setting, struct error *err);
