/* The figure that decides which of two servers is better at one load. */
#pragma once

#include "analysis/summary.h"

/* Goodput with an SLO. Otherwise mean E2E in an open loop, where the arrivals set the throughput,
 * and the headline throughput in a closed one. Take its STAT_MEAN; its row gives the direction. */
enum figure deciding_figure(const struct summary *point);
