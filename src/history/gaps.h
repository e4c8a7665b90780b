/* What a history cannot see: runs and figures that are missing at a change, or since some date. */
#pragma once

#include "history/history.h"

/* Fills in the gaps, and each event's count of unseen runs. */
void history_find_gaps(struct history *history);
