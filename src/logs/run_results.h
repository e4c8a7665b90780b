/* The result.json of a run folder, or of each run in a folder of cases. */
#pragma once

#include "logs/json_file.h"

/* The run folders that `path` stands for, in the order in which they ran. NULL if there is none. */
json_t *run_folders_find(const char *path, struct error *err);
/* One folder's result, or NULL. */
json_t *run_result_read(const char *folder, struct error *err);
/* The results of those folders, or NULL. */
json_t *run_results_read(const char *path, struct error *err);
/* Whether any folder within `path` holds a run. */
bool run_results_exist(const char *path);
bool run_results_are_nested(const char *path);
/* Whether the file is a result of a format that we know, as far as its readers rely on it. */
bool run_result_check(const struct json_file *file, struct error *err);
