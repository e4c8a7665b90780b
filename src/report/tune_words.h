/* The sentences of `llmdyno tune`, for the terminal, the JSON and the page alike. */
#pragma once

#include "analysis/sizing.h"
#include "analysis/tuning_verdict.h"
#include "base/text.h"

struct tune_report {
    const struct tuning *tuning;
    struct tuning_verdict verdict;
    const char *status; /* as a run's */
    bool is_complete, is_sizing_cut_short;
    const struct sizing *sizing; /* or NULL */
};

/* "goodput per GPU", and "tok/s per GPU". */
struct short_text tune_objective_name(const struct tuning *tuning);
struct short_text tune_objective_unit(const struct tuning *tuning);
/* One line on a trial that has just ended. */
void tune_add_trial(const struct tuning *tuning, const struct trial *trial, struct buf *out);
void tune_add_conclusion(const struct tune_report *report, struct buf *out);
/* Which variables mattered. It may add nothing. */
void tune_add_effects(const struct tune_report *report, struct buf *out);
/* What qualifies the conclusion, with a newline after each note. */
void tune_add_notes(const struct tune_report *report, struct buf *out);
