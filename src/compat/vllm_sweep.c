#include "compat/vllm_sweep.h"

#include <dirent.h>
#include <fnmatch.h>

#include "base/memory.h"
#include "compat/serving_result.h"
#include "store/file_names.h"

static const char summary_name[] = "summary.json";

/* Calls `visit` on each entry that matches, in the order of their names, until it returns false. */
static bool visit_all(const char *folder, const char *pattern,
                      bool (*visit)(const char *path, void *context), void *context) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    bool goes_on = true;
    for (int i = 0; i < count; i++) {
        char *path = format_text("%s/%s", folder, entries[i]->d_name);
        goes_on = goes_on && (fnmatch(pattern, entries[i]->d_name, FNM_PERIOD) != 0 ||
                              (visit && visit(path, context)));
        free(path);
        free(entries[i]);
    }
    free(entries);
    return goes_on;
}

static bool holds(const char *folder, const char *pattern) {
    return !visit_all(folder, pattern, NULL, NULL);
}

static bool is_no_combination(const char *path, void *context) {
    (void)context;
    return holds(path, RESULT_FILE) || !(holds(path, summary_name) || holds(path, "run=*.json"));
}

bool vllm_sweep_is(const char *folder) {
    return !is_no_combination(folder, NULL) ||
           (!holds(folder, RESULT_FILE) && !visit_all(folder, "*", is_no_combination, NULL));
}

struct sweep {
    json_t *figures;
    struct error *err;
};

static bool add_combination(struct sweep *sweep, const char *folder, const char *name) {
    if (!holds(folder, summary_name) || holds(folder, "run=*.failure.json")) {
        case_set_invalid(figures_add_case(sweep->figures, name, json_object()),
                         "a run of it failed, or it is unfinished; resume the sweep");
        return true;
    }
    char *path = format_text("%s/%s", folder, summary_name);
    struct json_file file;
    bool ok = json_file_read(&file, path, sweep->err) &&
              (serving_client_of(&file) == &vllm_client ||
               fail(sweep->err, "%s is no summary of vllm bench sweep; restore the file", path)) &&
              serving_results_add(sweep->figures, name, &file, sweep->err);
    json_file_fini(&file);
    free(path);
    return ok;
}

/* A server that never started leaves a file in place of its folders. */
static bool take_entry(const char *path, void *sweep) {
    if (is_no_combination(path, NULL) && fnmatch("SERVE-*-failure.json", basename(path), 0) != 0)
        return true;
    struct buf name = {0};
    text_add_clean(&name, span_of(basename(path)), SIZE_MAX);
    bool ok = add_combination(sweep, path, buf_text(&name));
    buf_fini(&name);
    return ok;
}

bool vllm_sweep_take(struct result_set *set, struct error *err) {
    struct sweep sweep = {set->figures = figures_new(BY_VLLM), err};
    return is_no_combination(set->path, NULL) ? visit_all(set->path, "*", take_entry, &sweep)
                                              : add_combination(&sweep, set->path, UNNAMED_CASE);
}
