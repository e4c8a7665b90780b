/* A point on the live line: its stage, the time left, and its speed. */
#pragma once

#include "load/load.h"
#include "server/progress.h"

enum { PROGRESS_SAMPLES = 11 };

/* How the run's earlier points went. */
struct run_pace {
    int64_t points, spent_ns;
    int64_t deadline_ns; /* of its budget, or NEVER_NS */
};

struct point_progress {
    char name[160]; /* "[2/7] concurrency=4" */
    const struct point_spec *spec;
    int64_t since_ns;
    struct run_pace pace;
    size_t later_points;
    struct load_progress load;
    struct {
        int64_t at_ns, tokens;
    } samples[PROGRESS_SAMPLES];
    size_t sample_count;
};

/* Shows the point until the next progress_activity. `count` is 0 if it is not known. */
void point_progress_begin(struct point_progress *point, struct progress *progress,
                          const struct point_spec *spec, size_t number, size_t count,
                          struct run_pace pace);
