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
    bool is_megatron;
    const char *dataset_wanted; /* what Megatron's DATASET names, unless it is synthetic */
    struct text_store texts;
};

/* Reads our own format or Megatron's model_config.yaml. Call plan_file_fini whatever it returns. */
bool plan_file_read(struct plan_file *file, const char *path, const struct option_table *table,
                    struct error *err);
void plan_file_fini(struct plan_file *file);

/* For the files of plan/. */

/* Adds a setting, and takes over `text`. */
void plan_file_add(struct plan_file *file, struct settings *settings, const struct option *option,
                   char *text, int line);
/* A scalar, "a,b" for a list or "k=v,l=w" for a mapping. The caller frees it. NULL if it is none.
 */
char *plan_file_join(const struct plan_file *file, const struct yaml_node *value,
                     struct error *err);
bool megatron_config_is(const struct yaml_node *root);
bool megatron_config_read(struct plan_file *file, struct settings *settings, struct error *err);

#define fail_at(file, line, err, ...) \
    (error_set(err, ERROR_INPUT, __VA_ARGS__), fail_within(err, "%s, line %d", (file)->path, line))
