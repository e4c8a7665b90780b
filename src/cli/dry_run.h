/* What a run would do. */
#pragma once

#include "experiment/experiment.h"

void dry_run_write(const struct experiment *experiment, struct buf *out);
