/* Whether a run that is resumed would go on as it began, so that old and new points are alike. */
#pragma once

#include "run/run.h"

/* `saved` is the folder's result.json. With `planned`, the server is not up yet. */
bool resume_check(struct run *run, const json_t *saved, bool planned, struct error *err);
