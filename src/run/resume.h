/* Takes up an unfinished run in its folder. */
#pragma once

#include "run/state.h"

/* Only looks: fails if the plan is not that of the folder's finished points. */
bool resume_validate(struct run *run, struct error *err);
/* With the folder open: makes its finished points the run's first. */
bool resume_read(struct run *run, struct error *err);
/* Once the server is ready: fails unless this is the same workload, and then cuts what an
 * unfinished point left in the files. Until then the folder is as it was. */
bool resume_commit(struct run *run, struct error *err);
