/* Which stage each new request belongs to. It keeps no clock of its own. */
#pragma once

#include "recording/records.h"

struct course {
    const struct point_spec *spec;
    int64_t fixed_start_ns; /* if set, the stages follow the clock alone, from then on */
    enum stage stage;
    bool draining;               /* a whole window waits for the warm-up to finish */
    int64_t stage_start_ns;      /* of the stage's first request */
    int64_t admitted;            /* in this stage */
    int64_t open, measured_open; /* admitted and not finished */
    int64_t finished, measured_finished, succeeded;
    int64_t finished_life_ns, succeeded_life_ns;
    int64_t warm_life_ns; /* the typical life when the warm-up ended */
};

void course_init(struct course *course, const struct point_spec *spec, int64_t fixed_start_ns);
/* Moves on to the stage of a request that would start at `at_ns`. */
void course_advance(struct course *course, int64_t at_ns);
/* Whether that stage wants another request. */
bool course_wants_more(const struct course *course);
void course_admit(struct course *course, int64_t at_ns);
void course_finish(struct course *course, const struct request_record *request);
bool course_measured_all(const struct course *course);
/* The mean life of a request so far, or 0. */
int64_t course_typical_life_ns(const struct course *course);
/* A guess at how long the stage has left, or -1. */
int64_t course_stage_left_ns(const struct course *course, int64_t now_ns);
