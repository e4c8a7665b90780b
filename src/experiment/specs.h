/* A plan's points, with the defaults for how long each lasts. */
#pragma once

#include "experiment/experiment.h"

struct point_spec spec_for(const struct experiment *experiment, struct lengths lengths, double load,
                           int repeat);
