/* A plan's points, with the defaults for how long each lasts. */
#pragma once

#include "run/run.h"

struct point_spec spec_for(const struct run *run, struct lengths lengths, double load, int repeat);
