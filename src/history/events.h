/* One cause moves many figures, so their changes are gathered into events. */
#pragma once

#include "history/history.h"

/* Both replace the events, from the shifts of the trends. The first finds only steps and creep. */
void history_gather_shifts(struct history *history);
void history_find_events(struct history *history);
void history_drop_events(struct history *history);
