/* Which stage each new request belongs to. The caller gives the time. */
#pragma once

#include "recording/records.h"

struct stage_tracker {
    const struct point_spec *spec;
    int64_t fixed_start_ns; /* if set, the stages follow the clock alone, from then on */
    enum stage stage;
    bool draining;          /* a whole window waits for the warm-up to finish */
    bool is_overloaded;     /* the latency will never settle, so the warm-up does not wait for it */
    int64_t stage_start_ns; /* of the stage's first request */
    int64_t admitted;       /* in this stage */
    int64_t unfinished, measured_unfinished; /* of those admitted in any stage */
    int64_t finished, measured_finished, succeeded;
    int64_t finished_latency_ns, succeeded_latency_ns;
    int64_t warm_latency_ns; /* the mean latency when the warm-up ended */
};

void stage_tracker_init(struct stage_tracker *stages, const struct point_spec *spec,
                        int64_t fixed_start_ns);
/* Moves on to the stage of a request that would start at `at_ns`. */
void stage_tracker_advance(struct stage_tracker *stages, int64_t at_ns);
/* Whether that stage wants another request. */
bool stage_tracker_wants_more(const struct stage_tracker *stages);
void stage_tracker_admit(struct stage_tracker *stages, int64_t at_ns);
void stage_tracker_finish(struct stage_tracker *stages, const struct request_record *request);
bool stage_tracker_measured_all(const struct stage_tracker *stages);
/* Of the requests so far, or 0. */
int64_t stage_tracker_mean_latency_ns(const struct stage_tracker *stages);
/* A guess at how long the stage has left, if a request starts every `start_gap_ns`. */
int64_t stage_tracker_left_ns(const struct stage_tracker *stages, double start_gap_ns,
                              int64_t now_ns);
