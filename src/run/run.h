/* Takes a plan through its points, and writes the run folder as it goes. */
#pragma once

#include "recording/folder.h"
#include "report/result.h"
#include "run/power.h"
#include "run/sweep.h"
#include "run/target.h"

/* Must not move once it is in use. */
struct run {
    const struct plan *plan;
    struct sweep sweep;
    struct target target;
    struct folder folder;
    struct power power;
    struct stage_marks marks;
    struct prompts prompts;
    struct result result;
    bool saved; /* result.json exists */
};

/* Whatever it returns, `result` holds the points that finished, and the server has been stopped. */
bool run_execute(struct run *run, const struct plan *plan, struct error *err);
void run_fini(struct run *run);
