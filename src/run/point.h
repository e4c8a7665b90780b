/* One point of a run: its load, its meters, its summary and its files. */
#pragma once

#include "run/run.h"

/* Adds the point to the result. `point_count` is for the live line, and 0 if it is not known. */
bool run_point(struct run *run, const struct point_spec *spec, size_t point_count,
               struct error *err);
