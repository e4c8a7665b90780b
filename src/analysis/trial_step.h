/* What one measured step means to `llmdyno tune`. */
#pragma once

#include "analysis/climb.h"
#include "analysis/tuning.h"

struct step_verdict {
    enum {
        STEP_COUNTS,
        STEP_WAS_STALLED, /* llmdyno itself was, so the step says nothing */
        STEP_SPOILS_TRIAL
    } standing;
    struct climb_step step;
    char *cause; /* why it does not hold or count; NULL if it does both */
};

/* The first step that counts settles the tuning's objective, and whether that is per GPU. */
struct step_verdict trial_judge_step(struct tuning *tuning, const struct summary *step,
                                     const struct step_evidence *evidence,
                                     const struct point_rules *rules);
void step_verdict_fini(struct step_verdict *verdict);
/* From the step that stands for the trial. */
void trial_keep_figures(struct trial *trial, const struct summary *step,
                        const struct point_rules *rules);
