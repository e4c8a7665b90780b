/* The conversations of --turns, where no file has them. */
#pragma once

#include "workload/options.h"
#include "workload/script.h"

/* A sample that is large enough to stand for the ranges. Reply lengths and pauses are left to the
 * repertoire, and any shared prefix to the play. */
void scripts_make_up(struct scripts *scripts, const struct workload_options *options,
                     struct lengths lengths, struct random *random);
