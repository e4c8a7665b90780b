/* The result.json of a run folder, or of each run in a folder of cases. */
#pragma once

#include "input/json_file.h"

/* The runs that a path stands for, in the order in which they ran. Each member is a list. */
struct run_results {
    json_t *folders, *results;
    bool is_set;           /* the path is the outer folder of a plan's cases */
    json_t *missing_cases; /* cases that were refused before they measured, and so left no folder */
};

/* Call run_results_fini whatever it returns. */
bool run_results_read(struct run_results *runs, const char *path, struct error *err);
void run_results_fini(struct run_results *runs);
/* One folder's result, or NULL. */
json_t *run_result_read(const char *folder, struct error *err);
/* The same, with at least the members in `shape` (input/json_pick.h). `scratch` is reused. */
json_t *run_result_pick(const char *folder, const json_t *shape, struct buf *scratch,
                        struct error *err);
/* Whether any folder within `path` holds a run. */
bool run_results_exist(const char *path);
/* Whether the file is a result of a format that we know, as far as its readers rely on it. */
bool run_result_check(const struct json_file *file, struct error *err);
