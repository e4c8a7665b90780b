/* The baseline file. docs/gating.md has its format. */
#pragma once

#include "gate/result_set.h"

enum { BASELINE_FORMAT = 1, BASELINE_FEWEST_REPEATS = 3 };

/* Checks a file that looks like a baseline, and makes `set` of it. */
bool baseline_take(struct result_set *set, const struct json_file *file, struct error *err);
/* Whether a run is fit to be a baseline. `force` allows few repeats. */
bool baseline_check_run(const json_t *figures, bool force, struct error *err);
/* Puts a run into the baseline `root`, under a platform. Other platforms stay, and so do the
 * platform's other cases if the run picked its own. Otherwise `dropped` gets their names. */
void baseline_put(json_t *root, const char *platform, const json_t *figures, struct buf *dropped);
/* Whether a stored case holds the very figures of a run's case. */
bool baseline_was_recorded_from(const json_t *stored, const json_t *one_case);
bool baseline_save(const char *path, json_t *root, struct error *err);
