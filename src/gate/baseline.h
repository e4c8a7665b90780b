/* The baseline file. docs/gating.md has its format. */
#pragma once

#include "gate/side.h"

enum { BASELINE_FORMAT = 1, BASELINE_FEWEST_REPEATS = 3 };

/* Checks a file that looks like a baseline, and makes `side` of it. */
bool baseline_take(struct side *side, const struct json_file *file, struct error *err);

/* Records a run under a platform, in our format or, if the file is Megatron's, in that. Other
 * platforms stay, and so do other cases if the run picked its own. Otherwise `dropped` gets their
 * names. */
bool baseline_record(const char *path, const char *platform, const json_t *figures, bool force,
                     struct buf *dropped, struct error *err);
