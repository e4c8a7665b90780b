/* Takes up an unfinished run in its folder. */
#pragma once

#include "run/state.h"

/* Fails unless the plan matches the folder's finished points. It changes nothing. */
bool resume_validate(struct run *run, struct error *err);
/* Once the folder is open: reads its finished points into the run's result. */
bool resume_read(struct run *run, struct error *err);
/* Once the server is ready: fails unless this is the same workload, and then cuts what an
 * unfinished point left in the files. Until then the folder is as it was. */
bool resume_commit(struct run *run, struct error *err);
