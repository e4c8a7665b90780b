/* A plan's points, with the defaults for how long each lasts. */
#pragma once

#include "experiment/experiment.h"

struct point_spec spec_for(const struct experiment *experiment, struct lengths lengths, double load,
                           int repeat);
/* For a point that chooses its own length: it goes on until its rarest class has a few requests, if
 * that does not take too long. */
void spec_leave_room_for_classes(struct point_spec *spec);
