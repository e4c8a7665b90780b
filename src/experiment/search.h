/* The points of `--find-max`: grow, bisect, confirm. */
#pragma once

#include "run/run.h"

extern const struct run_program search_program;
