/* The answer check of a prepared run, between its points. What it finds is in the result's
 * `answers`. A server that cannot be fingerprinted gets a note there, so these fail only on a
 * signal or a dead server. A time limit of 0 stands for the usual one. */
#pragma once

#include "run/run.h"

#define USUAL_ANSWER_STEP_NS (60 * NS_PER_S)

/* Both of the steps below. */
bool run_check_answers(struct run *run, const struct point_spec *spec, int64_t time_limit_ns,
                       struct error *err);
/* Takes the idle server's fingerprint, in place of any earlier one. */
bool run_take_fingerprint(struct run *run, int64_t time_limit_ns, struct error *err);
/* Asks again with as many streams as the spec has, or at a rate as its points had in flight. NULL
 * stands for the point that had the most. Answers that go wrong make that point invalid. */
bool run_check_loaded_answers(struct run *run, const struct point_spec *spec, int64_t time_limit_ns,
                              struct error *err);

/* For run_free. */
void answer_check_free(struct run *run);
