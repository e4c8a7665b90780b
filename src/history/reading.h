/* From run folders to the runs of a history. */
#pragma once

#include "history/history.h"

/* What a search found, as a figure. */
extern const struct figure_column history_max_load;

/* Each folder ends up among the runs, in time order, or among the omissions. */
void history_read_runs(struct history *history, const struct text_store *folders,
                       const char *allow_different);
void history_run_fini(struct history_run *run);
