/* The answer check of `llmdyno run`, on either side of its points. Each step does nothing unless
 * the plan calls for the check. */
#pragma once

#include "experiment/experiment.h"

/* What --answers says, or else the command's default. */
bool answers_are_wanted(const struct plan *plan);
/* Once the run is prepared. Asking first also catches a server that the load breaks for good. */
bool answers_before_points(struct experiment *experiment, struct error *err);
/* Under the highest load that was measured, and against any baseline. */
bool answers_after_points(struct experiment *experiment, struct error *err);
