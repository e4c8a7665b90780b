/* A plan file's cases, as settings whose variables are still to be filled in. */
#pragma once

#include "base/memory.h"
#include "plan/options.h"
#include "plan/yaml.h"

struct plan_case {
    const char *name; /* NULL in a file without cases */
    struct settings settings;
    const struct yaml_node *command; /* or NULL */
};

struct plan_file {
    const char *path;
    const struct option_table *table;
    struct yaml_node root;
    struct plan_case *cases;
    size_t case_count;
    bool is_translated;
    const char *dataset_missing; /* a translator's refusal for a run without --dataset, or NULL */
    struct text_store texts;
};

/* Reads another tool's YAML file as the settings of one case. */
struct plan_translator {
    bool (*recognises)(const struct yaml_node *root);
    bool (*read)(struct plan_file *file, struct settings *settings, struct error *err);
};

/* `translator` may be NULL. Call plan_file_fini whatever this returns. */
bool plan_file_init(struct plan_file *file, const char *path, const struct option_table *table,
                    const struct plan_translator *translator, struct error *err);
void plan_file_fini(struct plan_file *file);
/* Input_Tokens and --input-tokens are input-tokens. */
const char *plan_file_plain_key(struct text_store *texts, const char *key);

/* The rest is for translators. This adds a setting, and takes over `text`. */
void plan_file_add(struct plan_file *file, struct settings *settings, const struct option *option,
                   char *text, int line);
/* A scalar's text, "a,b" for a list or "k=v,l=w" for a mapping, to be freed. NULL on failure. */
char *plan_file_join(const struct plan_file *file, const struct yaml_node *value,
                     struct error *err);

#define fail_at(file, line, err, ...) \
    (error_set(err, ERROR_INPUT, __VA_ARGS__), fail_within(err, "%s, line %d", (file)->path, line))
