/* The points of `llmdyno phases`. What is not named on the command line is fitted to the server's
 * context, slots and speed as they become known. */
#pragma once

#include "run/run.h"

extern const struct run_program phase_grid_program;
