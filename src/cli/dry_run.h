/* What a run would do. */
#pragma once

#include "run/run.h"

void dry_run_write(const struct run *run, struct buf *out);
