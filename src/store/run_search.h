/* Finds the run folders anywhere below some folders. */
#pragma once

#include "base/error.h"
#include "base/lists.h"
#include "base/memory.h"

enum { MOST_RUNS_SEARCHED = 50000 };

/* `found` gets each run folder once, under its own name if a link leads to it too. It also gets
 * each folder that cannot be listed, which may hold runs. Hidden folders are passed over. */
bool run_search(struct text_list paths, struct text_store *found, struct error *err);
