#include "compat/megatron_config.h"

#include "base/spelling.h"

static const struct key {
    const char *name;
    const char *option; /* NULL for a key that only shapes the server */
    const char *fallback, *suffix;
} keys[] = {
    {"MODEL", .option = "model"},
    {"BATCH_SIZES", .option = "batch"},
    {"NUM_INPUT_TOKENS", "input-tokens", .fallback = "512"},
    {"NUM_OUTPUT_TOKENS", .option = "output-tokens"},
    {"NUM_WARMUP_ITERS", "warmup", .fallback = "2"},
    {"NUM_TIMED_ITERS", "rounds", .fallback = "5"},
    {"DP", .option = "warmup-batch"},
    {"EP", .option = "warmup-batch"},
    {"METRICS", .option = "gate"},
    {"TOLERANCE_PCT", "tolerance", "10", "%"},
    {"UPPER_TOLERANCE_PCT", "max-gain", "20", "%"},
    {.name = "DATASET"},
    {.name = "TP"},
    {.name = "PP"},
    {.name = "ASYNC_SCHED"},
};

static const char *const required[] = {"BATCH_SIZES", "NUM_OUTPUT_TOKENS"};

static bool is_config(const struct yaml_node *root) {
    return yaml_get(root, required[0]) || yaml_get(root, required[1]);
}

static bool check_keys(const struct plan_file *file, struct error *err) {
    const char *names[COUNT_OF(keys)];
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        names[i] = keys[i].name;
    for (size_t i = 0; i < file->root.count; i++) {
        const struct yaml_node *key = file->root.items[i].key;
        const char *nearest = spelling_nearest(span_of(key->text), names, COUNT_OF(names));
        if (!nearest)
            return fail_at(file, key->line, err,
                           "%.60s is not a known key of Megatron's model_config.yaml; if it only "
                           "shapes the server, leave it out of a copy",
                           key->text);
        if (strcmp(nearest, key->text) != 0)
            return fail_at(file, key->line, err, "unknown key %.60s; did you mean %s?", key->text,
                           nearest);
    }

    for (size_t i = 0; i < COUNT_OF(required); i++)
        if (!yaml_get(&file->root, required[i]) || yaml_is_null(yaml_get(&file->root, required[i])))
            return fail(err, "%s has no %s; add it", file->path, required[i]);
    return true;
}

static void add(struct plan_file *file, struct settings *settings, const char *option,
                const char *text, const char *suffix, int line) {
    plan_file_add(file, settings, options_find(file->table, span_of(option), NULL),
                  format_text("%s%s", text, suffix ? suffix : ""), line);
}

/* NULL if the key is absent or empty. */
static const struct yaml_node *value_of(const struct plan_file *file, const char *key) {
    const struct yaml_node *value = yaml_get(&file->root, key);
    bool is_empty = !value || yaml_is_null(value) || (value->kind == YAML_LIST && !value->count);
    return is_empty ? NULL : value;
}

/* Of two keys for one option, the greater wins: Megatron's client warms up with the greater of DP
 * and EP, so as to reach every worker. Such keys are neighbours, so the earlier setting is the
 * last. */
static void add_greater(struct plan_file *file, struct settings *settings, const struct key *key,
                        const char *text, int line) {
    const struct setting *earlier = settings_find(settings, key->option);
    if (earlier && strtol(text, NULL, 10) <= strtol(earlier->text, NULL, 10))
        return;
    settings->count -= earlier != NULL;
    add(file, settings, key->option, text, key->suffix, line);
}

static bool read_config(struct plan_file *file, struct settings *settings, struct error *err) {
    if (!check_keys(file, err))
        return false;
    const struct yaml_node *dataset = value_of(file, "DATASET");
    if (dataset && dataset->text && strcmp(dataset->text, "synthetic") != 0)
        file->dataset_missing = text_store_keep(
            &file->texts,
            format_text("%s has DATASET: %.60s; give its prompts with --dataset FILE (Megatron-LM "
                        "keeps them in tests/performance_tests/client/data)",
                        file->path, dataset->text));
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (!key->option || (file->dataset_missing && !strcmp(key->option, "input-tokens")))
            continue;
        const struct yaml_node *value = value_of(file, key->name);
        char *text = value ? plan_file_join(file, value, err) : NULL;
        if (value && !text)
            return false;
        if (text || key->fallback)
            add_greater(file, settings, key, text ? text : key->fallback,
                        value ? value->key->line : 1);
        free(text);
    }
    add(file, settings, "api", "completions", NULL, 1);
    add(file, settings, "no-stream", "true", NULL, 1);
    add(file, settings, "extra-body",
        "{\"stream\":null,\"temperature\":0.0,\"ignore_eos\":true,\"stop_token_ids\":[]}", NULL, 1);
    if (file->dataset_missing)
        add(file, settings, "no-salt", "true", NULL, 1);
    else
        add(file, settings, "repeat-word", "hello", NULL, 1);
    return true;
}

const struct plan_translator megatron_config = {is_config, read_config};
