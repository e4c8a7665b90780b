/* `llmdyno tune`: takes one trial after another, and keeps them in a folder. */
#pragma once

#include "analysis/tuning.h"
#include "plan/plans.h"
#include "report/report.h"
#include "store/folder.h"

struct tune {
    struct plans *plans; /* one for each setting */
    struct tuning tuning;
    struct folder folder;
    json_t *terms;                 /* what a resumed tuning must share with its trials */
    json_t *reference_answers;     /* or NULL */
    struct report capacity_search; /* of the best setting, with --target-rate */
    int64_t start_ns;
    int signal; /* that interrupted it, or 0 */
    /* Called after each trial, to save and announce it. */
    bool (*see_trial)(struct tune *tune, struct error *err);
};

/* Reads and checks what the plans name. It sends and writes nothing. Call tune_fini whatever it
 * returns. */
bool tune_init(struct tune *tune, struct plans *plans, struct error *err);
/* Claims the folder, and reads the trials of a tuning that is resumed. */
bool tune_open(struct tune *tune, struct error *err);
/* Whatever it returns, the tuning holds the trials so far, and no server is running. */
bool tune_execute(struct tune *tune, struct error *err);
void tune_fini(struct tune *tune);
