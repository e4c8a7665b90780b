/* The points of `llmdyno run`: for each repeat, for each pair of lengths, each load. */
#pragma once

#include "run/run.h"

extern const struct run_program sweep_program;
